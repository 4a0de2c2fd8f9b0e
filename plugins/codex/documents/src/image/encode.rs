//! Encodes a scaled image: a drawing as PNG, and a photo as JPEG.

use super::scale::Bitmap;
use super::{ImageFormat, MAX_BYTES};
use crate::Result;

/// A PNG that is larger than this shows a photo, for which JPEG takes a fraction of the bytes.
const MAX_PNG_BYTES: usize = MAX_BYTES / 2;

pub(super) fn encode(
    mut bitmap: Bitmap,
    original: ImageFormat,
    exif: Option<&[u8]>,
) -> Result<(Vec<u8>, ImageFormat)> {
    let failed =
        |cause: &dyn std::fmt::Display| format!("could not be encoded after scaling ({cause})");
    if original != ImageFormat::Jpeg {
        let png = png(&bitmap).map_err(|cause| failed(&cause))?;
        if png.len() <= MAX_PNG_BYTES {
            return Ok((png, ImageFormat::Png));
        }
    }
    lay_on_white(&mut bitmap);
    for quality in [85, 60, 30] {
        let jpeg = jpeg(&bitmap, quality, exif).map_err(|cause| failed(&cause))?;
        if jpeg.len() <= MAX_BYTES {
            return Ok((jpeg, ImageFormat::Jpeg));
        }
    }
    Err(failed(&"it is still over 5 MB"))
}

fn png(bitmap: &Bitmap) -> std::result::Result<Vec<u8>, png::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, bitmap.width as u32, bitmap.height as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&bitmap.pixels)?;
    writer.finish()?;
    Ok(bytes)
}

fn jpeg(
    bitmap: &Bitmap,
    quality: u8,
    exif: Option<&[u8]>,
) -> std::result::Result<Vec<u8>, jpeg_encoder::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut bytes, quality);
    if let Some(exif) = exif {
        encoder.add_exif_metadata(exif)?;
    }
    let (width, height) = (bitmap.width as u16, bitmap.height as u16);
    encoder.encode(&bitmap.pixels, width, height, jpeg_encoder::ColorType::Rgba)?;
    Ok(bytes)
}

/// JPEG has no transparency.
fn lay_on_white(bitmap: &mut Bitmap) {
    for [colours @ .., alpha] in bitmap.pixels.as_chunks_mut::<4>().0 {
        for colour in colours {
            *colour = u8::MAX - (u16::from(u8::MAX - *colour) * u16::from(*alpha) / 255) as u8;
        }
    }
}
