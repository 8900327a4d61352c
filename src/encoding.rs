//! Text, checksums and base64.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// A user's file as UTF-8, without its byte-order mark. Bytes that are not UTF-8 pass unchanged, for the reader to judge.
pub(crate) fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub(crate) fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_names_the_encoding_and_other_bytes_are_an_error() {
        let read = |bytes: &[u8]| io::read_to_string(decoded(bytes)).ok();
        let utf16 = |order: fn(u16) -> [u8; 2]| Vec::from_iter("\u{feff}é".encode_utf16().flat_map(order));
        for bytes in ["é".into(), "\u{feff}é".into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(read(&bytes).as_deref(), Some("é"), "{bytes:?}");
        }
        assert_eq!(read(b"caf\xe9"), None);
    }
}
