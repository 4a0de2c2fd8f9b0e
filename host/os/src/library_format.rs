//! Tells from a library's headers whether its file is whole.
//!
//! Given a truncated library, `dlopen` dies of SIGBUS or loads it with zeros in place of its end.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// The headers of a Mach-O file lie in its first pages.
const HEAD_BYTES: usize = 16 << 10;

pub fn check_complete(file: &File) -> Result<(), String> {
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    if size == 0 {
        return Err("the file is empty".into());
    }
    let is_apple = cfg!(target_vendor = "apple");
    let mut head = vec![0; if is_apple { HEAD_BYTES } else { 64 }];
    let _ = file.read_at(&mut head, 0);
    let (end, format) = match is_apple {
        true => (mach_o_end(&head), "64-bit Mach-O"),
        false => (elf_end(&head), "64-bit ELF"),
    };
    match end {
        None => Err(format!(
            "it is not a shared library for this machine ({format})"
        )),
        Some(end) if size < end => Err(format!(
            "the file is truncated: it has {size} of {end} bytes"
        )),
        Some(_) => Ok(()),
    }
}

/// A little-endian number. Bytes past the end of `head` count as zeros.
fn field(head: &[u8], at: usize, width: usize) -> u64 {
    let bytes = head.iter().skip(at).take(width);
    bytes.rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn elf_end(head: &[u8]) -> Option<u64> {
    // Linkers write the table of sections last: `e_shoff + e_shentsize * e_shnum`.
    let table = field(head, 0x3a, 2) * field(head, 0x3c, 2);
    let end = field(head, 0x28, 8).saturating_add(table).max(64);
    head.starts_with(b"\x7fELF\x02").then_some(end)
}

fn mach_o_end(head: &[u8]) -> Option<u64> {
    const HEADER_BYTES: usize = 32;
    const LC_SEGMENT_64: u64 = 0x19;

    if head.starts_with(b"\xca\xfe\xba\xbe") {
        // A universal file lists a part for each processor, by offset and size, in big-endian numbers.
        let number = |at| u64::from((field(head, at, 4) as u32).swap_bytes());
        let parts = (8..head.len()).step_by(20).take(number(4) as usize);
        return parts.map(|at| number(at + 8) + number(at + 12)).max();
    }
    head.starts_with(b"\xcf\xfa\xed\xfe").then_some(())?;
    let (mut at, mut end) = (HEADER_BYTES, HEADER_BYTES as u64 + field(head, 20, 4));
    for _ in 0..field(head, 16, 4).min(head.len() as u64) {
        if field(head, at, 4) == LC_SEGMENT_64 {
            // These are `fileoff` and `filesize`.
            end = end.max(field(head, at + 40, 8).saturating_add(field(head, at + 48, 8)));
        }
        at = at.saturating_add(field(head, at.saturating_add(4), 4) as usize);
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mach_o_file_ends_with_its_last_segment_or_part() {
        let segment = |offset, size| {
            [
                0x19, 72, 0, 0, 0, 0, 0, 0, 0, 0, offset, 0, size, 0, 0, 0, 0, 0,
            ]
        };
        let header = [0xfeed_facf_u32, 0x0100_000c, 0, 6, 3, 152, 0, 0];
        let words = [
            &header[..],
            &segment(0, 16384),
            &[0x1b, 8],
            &segment(16384, 500),
        ]
        .concat();
        let thin = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
        assert_eq!(mach_o_end(&thin), Some(16884));
        assert_eq!(mach_o_end(&thin[..40]), Some(184));

        let words = [
            0xcafe_babe_u32,
            2,
            7,
            3,
            4096,
            100,
            12,
            12,
            0,
            16384,
            900,
            14,
        ];
        let universal = Vec::from_iter(words.into_iter().flat_map(u32::to_be_bytes));
        assert_eq!(mach_o_end(&universal), Some(17284));
        assert_eq!((mach_o_end(b"\x7fELF\x02"), elf_end(&thin)), (None, None));
    }
}
