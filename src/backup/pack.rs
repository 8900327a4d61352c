//! Turns a snapshot that arrives piece by piece into the bytes of a backup.

use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::{FILES, MANIFEST, Manifest, SNAPSHOT, SUMS, is_plain, sum_line};
use crate::encoding::sha256;
use crate::error::{Error, OrFail, Result};
use crate::ssh::File;

const BLOCK: u64 = 512;

pub(crate) struct Packer {
    sums: String,
    time: u64,
    /// Of the database alone, and of the snapshot: the database and then its checksum.
    database: Context,
    snapshot: Context,
    size: u64,
    left: u64,
    trailer: Vec<u8>,
}

impl Packer {
    /// Also returns all that comes before the snapshot.
    pub(crate) fn begin(manifest: &Manifest, files: &[File], database_size: u64) -> Result<(Self, Vec<u8>)> {
        let mut packer = Self {
            sums: String::new(),
            time: manifest.taken.as_second().unsigned_abs(),
            database: Context::new(&SHA256),
            snapshot: Context::new(&SHA256),
            size: database_size + SHA256_OUTPUT_LEN as u64,
            left: database_size,
            trailer: Vec::new(),
        };
        let mut bytes = packer.entry(MANIFEST, &serde_json::to_vec_pretty(manifest).or_fail("cannot write JSON")?)?;
        for file in files {
            if !is_plain(&file.path) {
                return Err(Error::failed(format!("a backup cannot hold a file called {:?}", file.path)));
            }
            bytes.extend(packer.entry(&format!("{FILES}{}", file.path), &file.content)?);
        }
        bytes.extend(packer.header(SNAPSHOT, packer.size)?);
        Ok((packer, bytes))
    }

    /// The caller writes the piece out as it is.
    pub(crate) fn add(&mut self, piece: &[u8]) {
        let (database, trailer) = piece.split_at(usize::try_from(self.left).unwrap_or(usize::MAX).min(piece.len()));
        self.left -= database.len() as u64;
        self.database.update(database);
        self.trailer.extend(trailer);
        self.snapshot.update(piece);
    }

    /// All that comes after the snapshot.
    pub(crate) fn end(mut self) -> Result<Vec<u8>> {
        if self.trailer != self.database.clone().finish().as_ref() {
            return Err(Error::failed("the snapshot is cut short, or does not match etcd's own checksum"));
        }
        self.sums += &sum_line(SNAPSHOT, &hex::encode(self.snapshot.clone().finish()));
        let sums = self.sums.clone();
        Ok([padding(self.size), self.entry(SUMS, sums.as_bytes())?, vec![0; 2 * BLOCK as usize]].concat())
    }

    fn header(&self, name: &str, size: u64) -> Result<Vec<u8>> {
        let mut header = tar::Header::new_ustar();
        header.set_path(name).or_fail(format_args!("a backup cannot hold {name}"))?;
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.time);
        header.set_cksum();
        Ok(header.as_bytes().to_vec())
    }

    fn entry(&mut self, name: &str, content: &[u8]) -> Result<Vec<u8>> {
        self.sums += &sum_line(name, &sha256(content));
        let size = content.len() as u64;
        Ok([&self.header(name, size)?, content, &padding(size)].concat())
    }
}

fn padding(size: u64) -> Vec<u8> {
    vec![0; (size.next_multiple_of(BLOCK) - size) as usize]
}
