//! A shared value whose insides the compiler does not look into.

use std::sync::Arc;

/// Works as `Arc<T>` does. For every async function, rustc proves anew that all that it holds is
/// `Send`, down through russh, rustls and hyper. Behind a trait object that proof is made once,
/// which takes minutes off a build.
pub(crate) struct Shared<T>(Arc<dyn AsRef<T> + Send + Sync>);

impl<T: Send + Sync + 'static> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(Box::new(value)))
    }
}

impl<T: Default + Send + Sync + 'static> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).as_ref()
    }
}
