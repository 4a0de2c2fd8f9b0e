//! What host and worker send each other: a 13-byte header, then JSON.
//!
//! The header is the payload's length (u32), the kind (u8) and the call's id (u64), little-endian.

use std::io::{self, ErrorKind::InvalidData, Read};

use tokio::io::{AsyncRead, AsyncReadExt};

/// The TypeScript client drops its connection on a message of 10 MiB.
pub const MAX_RESULT: usize = 8 << 20;
/// A progress report or a log message.
pub const MAX_NOTICE: usize = 64 << 10;
/// A client's largest request, with room for what the host adds and for numbers written out in full.
const MAX_REQUEST: usize = 128 << 20;

/// No request has this id, so a log message that has it reaches no client.
pub const NO_CALL: u64 = 0;

const HEADER_SIZE: usize = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    // From the host.
    Confine = 1,
    Describe = 2,
    Call = 3,
    Cancel = 4,
    /// A policy that another follows before any plugin code runs.
    Preconfine = 9,
    // From the worker. `Result` or `Failure` ends a request; a failure is plain text.
    Result = 5,
    Failure = 6,
    Progress = 7,
    Log = 8,
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::Confine,
        Self::Describe,
        Self::Call,
        Self::Cancel,
        Self::Preconfine,
        Self::Result,
        Self::Failure,
        Self::Progress,
        Self::Log,
    ];

    fn max_payload(self) -> usize {
        match self {
            Self::Confine | Self::Preconfine | Self::Describe | Self::Call => MAX_REQUEST,
            Self::Result | Self::Failure => MAX_RESULT,
            Self::Cancel | Self::Progress | Self::Log => MAX_NOTICE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub id: u64,
}

impl Header {
    /// Returns the header, and a buffer of the size of its payload.
    fn parse([l0, l1, l2, l3, kind, id @ ..]: [u8; HEADER_SIZE]) -> io::Result<(Self, Vec<u8>)> {
        let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        let kind = Kind::ALL.into_iter().find(|known| *known as u8 == kind);
        let kind = kind.filter(|kind| length <= kind.max_payload());
        let kind = kind.ok_or_else(|| io::Error::new(InvalidData, "a malformed frame"))?;
        let id = u64::from_le_bytes(id);
        Ok((Self { kind, id }, vec![0; length]))
    }
}

pub fn encode(kind: Kind, id: u64, payload: &[u8]) -> Vec<u8> {
    // An overlong payload gets a length that the other side refuses.
    let length = u32::try_from(payload.len()).unwrap_or(u32::MAX);
    let (length, id) = (length.to_le_bytes(), id.to_le_bytes());
    [&length[..], &[kind as u8], &id, payload].concat()
}

pub fn read(source: &mut impl Read) -> io::Result<(Header, Vec<u8>)> {
    let mut header = [0; HEADER_SIZE];
    source.read_exact(&mut header)?;
    let (header, mut payload) = Header::parse(header)?;
    source.read_exact(&mut payload)?;
    Ok((header, payload))
}

pub async fn read_async(source: &mut (impl AsyncRead + Unpin)) -> io::Result<(Header, Vec<u8>)> {
    let mut header = [0; HEADER_SIZE];
    source.read_exact(&mut header).await?;
    let (header, mut payload) = Header::parse(header)?;
    source.read_exact(&mut payload).await?;
    Ok((header, payload))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn frames() -> impl Strategy<Value = Vec<(Kind, u64, Vec<u8>)>> {
        let kind = proptest::sample::select(&Kind::ALL[..]);
        prop::collection::vec(
            (
                kind,
                any::<u64>(),
                prop::collection::vec(any::<u8>(), 0..40),
            ),
            1..6,
        )
    }

    fn read_all(mut source: impl Read) -> Vec<(Kind, u64, Vec<u8>)> {
        let frames = std::iter::from_fn(|| read(&mut source).ok());
        frames
            .map(|(header, payload)| (header.kind, header.id, payload))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn frames_survive_a_split_and_a_cut_loses_only_the_rest(frames in frames(), at: prop::sample::Index) {
            let encoded: Vec<_> = frames.iter().map(|(kind, id, payload)| encode(*kind, *id, payload)).collect();
            let stream = encoded.concat();
            let (head, tail) = stream.split_at(at.index(stream.len()));
            prop_assert_eq!(&read_all(Read::chain(head, tail)), &frames);

            let whole = (1..=frames.len()).filter(|&count| encoded[..count].concat().len() <= head.len()).count();
            prop_assert_eq!(&read_all(head)[..], &frames[..whole]);
        }

        #[test]
        fn both_readers_agree_on_any_bytes(length in 0_u32..30, rest in prop::collection::vec(0_u8..12, 0..40)) {
            let bytes = [&length.to_le_bytes()[..], &rest].concat();
            let by_host = read_async(&mut &bytes[..]).now_or_never().unwrap();
            prop_assert_eq!(by_host.ok(), read(&mut &bytes[..]).ok());
        }
    }

    #[test]
    fn a_length_past_the_limit_is_refused_from_the_header_alone() {
        let frame = encode(Kind::Result, 1, &vec![0; MAX_RESULT + 1]);
        let error = read(&mut &frame[..HEADER_SIZE]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
