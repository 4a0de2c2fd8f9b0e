//! Shrinks an image a row at a time, so that only the result is held in memory.

use std::ops::Range;

/// 8-bit RGBA.
pub(super) struct Bitmap {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) pixels: Vec<u8>,
}

/// Each new pixel is the average of the area that it covers, which keeps thin lines and small text.
pub(super) struct Scaler {
    source_width: usize,
    /// The rows of the source to keep.
    rows: Range<usize>,
    next_row: usize,
    channels: usize,
    /// The current source row at the new width, and the new row that is being summed up. Colours
    /// are weighted by their alpha, so that an invisible one does not tint its neighbours.
    narrowed: Vec<[f32; 4]>,
    sums: Vec<[f32; 4]>,
    result: Bitmap,
}

impl Scaler {
    pub(super) fn new(
        source_width: usize,
        rows: Range<usize>,
        channels: usize,
        width: usize,
        height: usize,
    ) -> Self {
        Self {
            source_width,
            rows,
            next_row: 0,
            channels,
            narrowed: vec![[0.0; 4]; width + 1],
            sums: vec![[0.0; 4]; width],
            result: Bitmap {
                width,
                height,
                pixels: Vec::with_capacity(width * height * 4),
            },
        }
    }

    pub(super) fn push(&mut self, row: &[u8]) {
        let number = self.next_row;
        self.next_row += 1;
        if !self.rows.contains(&number) {
            return;
        }
        self.narrow(row);
        let (_, share, rest) = split(
            number - self.rows.start,
            self.rows.len(),
            self.result.height,
        );
        for (sum, pixel) in self.sums.iter_mut().zip(&self.narrowed) {
            add(sum, pixel, share);
        }
        let Some(rest) = rest else {
            return;
        };
        for (sum, pixel) in self.sums.iter_mut().zip(&self.narrowed) {
            let [red, green, blue, alpha] = std::mem::take(sum);
            let unweighted = [red / alpha, green / alpha, blue / alpha, alpha];
            self.result
                .pixels
                .extend(unweighted.map(|value| (value + 0.5) as u8));
            add(sum, pixel, rest);
        }
    }

    pub(super) fn finish(self) -> Bitmap {
        self.result
    }

    fn narrow(&mut self, row: &[u8]) {
        self.narrowed.fill([0.0; 4]);
        let pixels = row.chunks_exact(self.channels).take(self.source_width);
        for (column, pixel) in pixels.enumerate() {
            let [red, green, blue, alpha] = match *pixel {
                [grey] => [grey, grey, grey, u8::MAX],
                [grey, alpha] => [grey, grey, grey, alpha],
                [red, green, blue] => [red, green, blue, u8::MAX],
                [red, green, blue, alpha, ..] => [red, green, blue, alpha],
                [] => continue,
            }
            .map(f32::from);
            let weighted = [red * alpha, green * alpha, blue * alpha, alpha];
            let (target, share, rest) = split(column, self.source_width, self.result.width);
            add(&mut self.narrowed[target], &weighted, share);
            add(
                &mut self.narrowed[target + 1],
                &weighted,
                rest.unwrap_or(0.0),
            );
        }
    }
}

/// Where number `index` of `old` pixels falls among `new` ones: in which, and how much of that it
/// covers. If it reaches that one's end, also how much of the next it covers.
fn split(index: usize, old: usize, new: usize) -> (usize, f32, Option<f32>) {
    let (target, start) = (index * new / old, index * new % old);
    let rest = (start + new).checked_sub(old);
    let fraction = |length: usize| length as f32 / old as f32;
    (
        target,
        fraction(new - rest.unwrap_or(0)),
        rest.map(fraction),
    )
}

fn add(sum: &mut [f32; 4], pixel: &[f32; 4], share: f32) {
    for (sum, value) in sum.iter_mut().zip(pixel) {
        *sum += value * share;
    }
}
