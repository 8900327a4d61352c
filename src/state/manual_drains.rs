//! The last `lb drain` or `lb enable` of each node. It stands in for the record of a host that cannot be reached.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{OrFail, Result};
use crate::host::records;

/// The last `lb drain` or `lb enable` of a node from this state folder.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    pub(crate) held: bool,
    pub(crate) since: Timestamp,
    /// The host was told too.
    pub(crate) on_host: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) nodes: BTreeMap<String, Order>,
}

impl Orders {
    fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("holds.json")
    }

    pub(crate) fn read(state_dir: &Path) -> Result<Self> {
        let path = Self::path(state_dir);
        match std::fs::read(&path) {
            Ok(bytes) => records::decode(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Self::default()),
            Err(error) => Err(error).or_fail(format_args!("cannot read {}", path.display())),
        }
    }

    pub(crate) fn keep(state_dir: &Path, node: &str, order: Order) -> Result<()> {
        static WRITING: Mutex<()> = Mutex::new(());
        let _turn = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut orders = Self::read(state_dir)?;
        orders.nodes.insert(node.to_owned(), order);
        let path = Self::path(state_dir);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(state_dir)?;
            file.write_all(records::encode(&orders).as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(std::io::Error::from)
        };
        write().or_fail(format_args!("cannot write {}", path.display()))
    }
}
