use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::decode::{Header, RowSink, decode};
use super::{Image, ImageFormat, MAX_BYTES, prepare};
use crate::{Format, Result};

const FORMATS: [ImageFormat; 4] = [
    ImageFormat::Png,
    ImageFormat::Jpeg,
    ImageFormat::Gif,
    ImageFormat::WebP,
];

/// A grey image, with the `shade` that each column and row gives.
fn encoded(
    format: ImageFormat,
    width: u16,
    height: u16,
    mut shade: impl FnMut(u16, u16) -> u8,
) -> Vec<u8> {
    let places = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
    let pixels: Vec<u8> = places.map(|(x, y)| shade(x, y)).collect();
    let mut bytes = Vec::new();
    match format {
        ImageFormat::Png => {
            let mut encoder = png::Encoder::new(&mut bytes, width.into(), height.into());
            encoder.set_compression(png::Compression::Fastest);
            encoder
                .write_header()
                .unwrap()
                .write_image_data(&pixels)
                .unwrap();
        }
        ImageFormat::Jpeg => {
            let encoder = jpeg_encoder::Encoder::new(&mut bytes, 90);
            encoder
                .encode(&pixels, width, height, jpeg_encoder::ColorType::Luma)
                .unwrap();
        }
        ImageFormat::Gif => bytes = gif_of(width, height, &[pixels]),
        ImageFormat::WebP => {
            let encoder = image_webp::WebPEncoder::new(&mut bytes);
            encoder
                .encode(
                    &pixels,
                    width.into(),
                    height.into(),
                    image_webp::ColorType::L8,
                )
                .unwrap();
        }
    }
    bytes
}

fn gif_of(width: u16, height: u16, frames: &[Vec<u8>]) -> Vec<u8> {
    let greys: Vec<u8> = (0..=255).flat_map(|grey| [grey; 3]).collect();
    let mut encoder = gif::Encoder::new(Vec::new(), width, height, &greys).unwrap();
    for pixels in frames {
        let frame = gif::Frame::from_indexed_pixels(width, height, pixels.clone(), None);
        encoder.write_frame(&frame).unwrap();
    }
    encoder.into_inner().unwrap()
}

fn prepared(bytes: &[u8], format: ImageFormat, page: Option<&str>) -> Result<Image> {
    prepare(bytes.to_vec(), format, page, &|| false)
}

/// The first byte of each row.
#[derive(Default)]
struct LeftEdge(Vec<u8>);

impl RowSink for LeftEdge {
    fn begin(&mut self, _: &Header) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, pixels: &[u8]) -> Result<()> {
        self.0.push(pixels[0]);
        Ok(())
    }
}

fn width_and_left_edge(image: &Image) -> (usize, Vec<u8>) {
    assert_eq!(Format::of(&image.bytes), Some(Format::Image(image.format)));
    let mut edge = LeftEdge::default();
    (
        decode(&image.bytes, image.format, &mut edge).unwrap().width,
        edge.0,
    )
}

#[test]
fn a_sound_image_is_passed_on_and_one_cut_short_is_not() {
    for format in FORMATS {
        let bytes = encoded(format, 24, 24, |x, y| (x * 37 + y * y) as u8);
        let image = prepared(&bytes, format, None).unwrap();
        assert_eq!((&image.bytes, image.note), (&bytes, None));
        for length in 0..bytes.len() {
            match prepared(&bytes[..length], format, None) {
                Err(error) => assert!(error.contains("cut short"), "{error}"),
                // Only a closing marker may be missing, and then the image is made anew.
                Ok(image) => assert!(
                    image.note.is_some() && length + 4 >= bytes.len(),
                    "{format:?} {length}"
                ),
            }
        }
    }
}

#[test]
fn a_large_image_is_scaled_and_a_tall_one_has_pages() {
    for format in FORMATS {
        let bytes = encoded(format, 24, 6000, |_, y| if y < 3000 { 0 } else { 200 });
        let whole = prepared(&bytes, format, None).unwrap();
        let (width, edge) = width_and_left_edge(&whole);
        assert_eq!(
            (width, edge.len(), edge[990], edge[1010]),
            (8, 2000, 0, 200),
            "{format:?}"
        );
        assert_eq!(
            whole.note.unwrap(),
            "[scaled from 24x6000 to 8x2000; to see a part larger, pass `pages` as one number from 1 to 3]"
        );
        let middle = prepared(&bytes, format, Some("2")).unwrap();
        let (width, edge) = width_and_left_edge(&middle);
        assert_eq!(
            (width, edge.len(), edge[980], edge[1020]),
            (24, 2000, 0, 200),
            "{format:?}"
        );
        assert_eq!(
            middle.note.unwrap(),
            "[page 2 of 3: rows 2001-4000 of 6000]"
        );
    }
}

#[test]
fn scaling_averages_whatever_the_ratio() {
    let stripes = encoded(
        ImageFormat::Png,
        4001,
        7,
        |x, _| if x % 2 == 0 { 0 } else { 200 },
    );
    let (width, edge) = width_and_left_edge(&prepared(&stripes, ImageFormat::Png, None).unwrap());
    assert_eq!((width, edge), (2000, vec![100; 3]));
}

#[test]
fn a_heavy_file_is_compressed_and_an_animation_gives_its_first_frame() {
    let mut padded = encoded(ImageFormat::Png, 2, 2, |_, _| 7);
    padded.resize(MAX_BYTES + 1, 0);
    let image = prepared(&padded, ImageFormat::Png, None).unwrap();
    assert!(image.bytes.len() < 200 && image.note.unwrap().contains("5 MB"));

    let image = prepared(&gif_of(1, 1, &[vec![9], vec![99]]), ImageFormat::Gif, None).unwrap();
    assert_eq!(width_and_left_edge(&image), (1, vec![9]));
    assert_eq!(image.note.unwrap(), "[the first frame of an animation]");
}

#[test]
fn too_many_pixels_are_refused_from_the_header() {
    let mut bytes = gif_of(1, 1, &[vec![0]]);
    bytes[6..10].fill(0xFF);
    assert!(
        prepared(&bytes, ImageFormat::Gif, None)
            .unwrap_err()
            .contains("65535x65535, over the limit")
    );
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_passed_on_decodes(format in 0..4_usize, at in any::<prop::sample::Index>(), bit in 0..8_u8) {
        let format = FORMATS[format];
        let mut bytes = encoded(format, 9, 9, |x, y| (x * 37 + y * y) as u8);
        let at = 12 + at.index(bytes.len() - 12);
        bytes[at] ^= 1 << bit;
        if let Ok(image) = prepared(&bytes, format, None) {
            let (width, edge) = width_and_left_edge(&image);
            prop_assert!(width <= 2000 && edge.len() <= 2000);
        }
    }
}
