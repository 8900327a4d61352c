//! Downloads, kept under their checksums. One that is cut short goes on where it stopped.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use indicatif::HumanBytes;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::blob::{Blob, blocking};
use super::checksums::is_sha256;
use super::remote::{self, Remote};
use crate::encoding::sha256;
use crate::engine::StepContext;
use crate::error::{Error, OrFail, Result};

/// How often a download is tried without getting any further.
const TRIES: u32 = 3;
/// A file smaller than this gets a bar only if it is slow.
const NO_BAR: u64 = 1 << 20;
const REDRAW: Duration = Duration::from_secs(2);

pub(super) struct Cache(PathBuf);

fn length(path: &Path) -> u64 {
    std::fs::metadata(path).map_or(0, |metadata| metadata.len())
}

fn bar(label: &str, done: u64, total: Option<u64>) -> String {
    const WIDTH: u64 = 20;
    let Some(total) = total.filter(|total| *total > 0) else { return format!("{label}: {}", HumanBytes(done)) };
    let filled = "=".repeat((done.min(total) * WIDTH / total) as usize);
    format!("{label} [{filled:<0$}] {1} of {2}", WIDTH as usize, HumanBytes(done), HumanBytes(total))
}

impl Cache {
    pub(super) fn open(chosen: Option<&Path>) -> Result<Self> {
        let usual = || {
            let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            Some(base.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("keelson"))
        };
        const FIX: &str = "set artifacts.cache to a folder that you can write to";
        let homeless = || Error::usage("there is no home folder to keep downloads in").with_fix(FIX);
        let folder = chosen.map(Path::to_owned).or_else(usual).ok_or_else(homeless)?.join("v1");
        let made = std::fs::create_dir_all(&folder).or_fail(format_args!("cannot make {}", folder.display()));
        made.map_err(|error| error.with_fix(FIX))?;
        Ok(Self(folder))
    }

    fn note(&self, url: &Url) -> PathBuf {
        self.0.join(format!("{}.url", sha256(url.as_str().as_bytes())))
    }

    /// The checksum of what `url` gave before. A release does not change, so a full cache needs no network.
    pub(super) fn recall(&self, url: &Url) -> Option<String> {
        let note = std::fs::read_to_string(self.note(url)).ok()?;
        note.split(' ').next().filter(|sum| is_sha256(sum)).map(str::to_owned)
    }

    pub(super) fn remember(&self, url: &Url, blob: &Blob) -> Result<()> {
        std::fs::write(self.note(url), format!("{}  {url}\n", blob.sha256)).or_fail(self.unwritable())
    }

    fn unwritable(&self) -> String {
        format!("cannot write to {}", self.0.display())
    }

    /// A damaged file counts as missing.
    pub(super) async fn find(&self, sum: Option<impl AsRef<str>>) -> Result<Option<Blob>> {
        let Some(sum) = sum.filter(|sum| self.0.join(sum.as_ref()).is_file()) else { return Ok(None) };
        let blob = Blob::measure(&self.0.join(sum.as_ref()), 0, u64::MAX).await?;
        Ok((blob.sha256 == sum.as_ref()).then_some(blob))
    }

    pub(super) fn keep(&self, bytes: &[u8]) -> Result<Blob> {
        let sha256 = sha256(bytes);
        let path = self.0.join(&sha256);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            std::io::Write::write_all(&mut file, bytes)?;
            file.persist(&path).map_err(std::io::Error::from)
        };
        write().or_fail(self.unwritable())?;
        Ok(Blob { path, offset: 0, size: bytes.len() as u64, sha256 })
    }

    pub(super) fn download<'a>(
        &'a self,
        remote: &'a Remote,
        url: &'a Url,
        sum: Option<&'a str>,
        label: &'a str,
        step: &'a StepContext,
    ) -> BoxFuture<'a, Result<Blob>> {
        Box::pin(async move {
            let part = self.0.join(format!("{}.part", sum.map_or_else(|| sha256(url.as_str().as_bytes()), Into::into)));
            let lock = part.with_extension("lock");
            let lock = blocking(move || std::fs::File::create(lock).and_then(|file| file.lock().map(|()| file)));
            let _lock = lock.await.or_fail(self.unwritable())?;
            if let Some(blob) = self.find(sum).await? {
                return Ok(blob);
            }
            loop {
                let inherited = length(&part) > 0;
                self.complete(remote, url, &part, sum.is_some(), label, step).await?;
                let mut blob = Blob::measure(&part, 0, u64::MAX).await?;
                let Some(sum) = sum.filter(|sum| *sum != blob.sha256) else {
                    blob.path = self.0.join(&blob.sha256);
                    return std::fs::rename(&part, &blob.path).or_fail(self.unwritable()).map(|()| blob);
                };
                std::fs::remove_file(&part).or_fail(self.unwritable())?;
                // What an earlier run left may be the part that is wrong.
                if !inherited {
                    return Err(Error::failed(format!("{url} does not match its checksum"))
                        .with_seen(format!("expected SHA-256 {sum}"))
                        .with_seen(format!("received SHA-256 {}, in {} bytes", blob.sha256, blob.size))
                        .with_fix("the file is truncated, damaged or altered: replace it on that server"));
                }
            }
        })
    }

    /// Pieces are joined only if a checksum will show that they belong together.
    async fn complete(
        &self,
        remote: &Remote,
        url: &Url,
        part: &Path,
        resume: bool,
        label: &str,
        step: &StepContext,
    ) -> Result<()> {
        let (mut furthest, mut tries) = (length(part), 0);
        loop {
            let error = match self.receive(remote, url, part, if resume { length(part) } else { 0 }, label, step).await
            {
                Err(error) if error.is_unreachable() => error,
                result => return result,
            };
            tries = if length(part) > furthest { 0 } else { tries + 1 };
            furthest = furthest.max(length(part));
            if tries == TRIES {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(300) * tries).await;
        }
    }

    async fn receive(
        &self,
        remote: &Remote,
        url: &Url,
        part: &Path,
        from: u64,
        label: &str,
        step: &StepContext,
    ) -> Result<()> {
        let Some(mut response) = remote.get(url, None, from).await? else { return Ok(()) };
        let mut done = if response.status() == http::StatusCode::PARTIAL_CONTENT { from } else { 0 };
        let total = response.content_length().map(|rest| done + rest);
        let mut options = tokio::fs::File::options();
        let mut file = options.create(true).append(true).open(part).await.or_fail(self.unwritable())?;
        file.set_len(done).await.or_fail(self.unwritable())?;
        let mut drawn = total.filter(|total| *total < NO_BAR).map(|_| Instant::now());
        let end = loop {
            if drawn.is_none_or(|drawn| drawn.elapsed() > REDRAW) {
                step.waiting(bar(label, done, total));
                drawn = Some(Instant::now());
            }
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    file.write_all(&chunk).await.or_fail(self.unwritable())?;
                    done += chunk.len() as u64;
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(remote::broken(url, &error).with_seen(bar("truncated", done, total))),
            }
        };
        file.flush().await.or_fail(self.unwritable())?;
        end
    }
}
