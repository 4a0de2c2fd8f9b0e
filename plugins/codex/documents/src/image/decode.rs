//! Decodes each format to rows of 8-bit pixels.
//!
//! The `image` crate wraps these same decoders, but its colour management would more than double
//! the code to compile.

use std::fmt::Display;
use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{ImageFormat, MAX_PIXELS};
use crate::Result;

const MAX_BUFFER_BYTES: usize = MAX_PIXELS * 4;

/// Some APIs refuse an animation.
const ANIMATED: &str = "the first frame of an animation";

pub(super) struct Header {
    pub(super) width: usize,
    pub(super) height: usize,
    /// Grey, grey with alpha, RGB or RGBA: 1 to 4.
    pub(super) channels: usize,
    /// Why the file cannot be passed on as it is, whatever its size.
    pub(super) flaw: Option<&'static str>,
    /// It may say which way is up.
    pub(super) exif: Option<Vec<u8>>,
}

pub(super) trait RowSink {
    fn begin(&mut self, header: &Header) -> Result<()>;
    fn row(&mut self, pixels: &[u8]) -> Result<()>;
}

pub(super) fn decode(bytes: &[u8], format: ImageFormat, sink: &mut dyn RowSink) -> Result<Header> {
    let decoded = match format {
        ImageFormat::Png => png(bytes, sink),
        ImageFormat::Jpeg => jpeg(bytes, sink),
        ImageFormat::Gif => gif(bytes, sink),
        ImageFormat::WebP => webp(bytes, sink),
    };
    decoded.map_err(|failure| match failure {
        Failure::Refused(message) => message,
        Failure::Damaged(cause) => {
            let (name, cause) = (format.name(), cause.trim().trim_matches(['"', '.']));
            format!("is a {name} image that is cut short or damaged ({cause})")
        }
    })
}

enum Failure {
    /// With the decoder's own words.
    Damaged(String),
    Refused(String),
}

impl<E: Display> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::Damaged(cause.to_string())
    }
}

type Decoded<T = Header> = std::result::Result<T, Failure>;

impl Header {
    /// Refuses a size that would take too much memory, before any is taken.
    fn new(width: usize, height: usize, channels: usize) -> Decoded<Self> {
        if width == 0 || height == 0 {
            return Err("it has no pixels".into());
        }
        if width.saturating_mul(height) > MAX_PIXELS {
            let limit = MAX_PIXELS / 1_000_000;
            return Err(Failure::Refused(format!(
                "is an image of {width}x{height}, over the limit of {limit} million pixels; scale it down first"
            )));
        }
        Ok(Self {
            width,
            height,
            channels,
            flaw: None,
            exif: None,
        })
    }

    fn buffer(&self) -> Vec<u8> {
        vec![0; self.width * self.height * self.channels]
    }

    fn send(self, pixels: &[u8], sink: &mut dyn RowSink) -> Decoded {
        sink.begin(&self).map_err(Failure::Refused)?;
        for row in pixels.chunks_exact(self.width * self.channels) {
            sink.row(row).map_err(Failure::Refused)?;
        }
        Ok(self)
    }
}

fn png(bytes: &[u8], sink: &mut dyn RowSink) -> Decoded {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let (width, height) = reader.info().size();
    let mut header = Header::new(
        width as usize,
        height as usize,
        reader.output_color_type().0.samples(),
    )?;
    header.flaw = reader.info().is_animated().then_some(ANIMATED);
    if reader.info().interlaced {
        let mut pixels = header.buffer();
        reader.next_frame(&mut pixels)?;
        header = header.send(&pixels, sink)?;
    } else {
        sink.begin(&header).map_err(Failure::Refused)?;
        while let Some(row) = reader.next_row()? {
            sink.row(row.data()).map_err(Failure::Refused)?;
        }
    }
    reader.finish()?;
    Ok(header)
}

fn jpeg(bytes: &[u8], sink: &mut dyn RowSink) -> Decoded {
    let decode = |is_strict: bool| -> Decoded<(Header, Vec<u8>)> {
        let options = DecoderOptions::default()
            .set_strict_mode(is_strict)
            .set_max_width(u16::MAX.into())
            .set_max_height(u16::MAX.into())
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
        // Without this, a lenient decoder fills a missing end with grey.
        decoder.set_incremental_mode(!is_strict);
        decoder.decode_headers()?;
        let (width, height) = decoder.dimensions().unwrap_or_default();
        let mut header = Header::new(width, height, 3)?;
        header.exif = decoder.exif().cloned();
        Ok((header, decoder.decode()?))
    };
    // The data of a scan never holds these markers, and a thumbnail's come before the image's own.
    let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xFF, marker]);
    let ends_properly = bytes.ends_with(&[0xFF, 0xD9]) || last(0xD9) > last(0xDA);
    let (header, pixels) = match decode(true) {
        Ok(decoded) if ends_properly => decoded,
        // Cameras write small faults that viewers overlook, but an API might not.
        _ => {
            let (mut header, pixels) = decode(false)?;
            header.flaw =
                Some("encoded again, since the file does not quite follow the JPEG standard");
            (header, pixels)
        }
    };
    header.send(&pixels, sink)
}

fn gif(bytes: &[u8], sink: &mut dyn RowSink) -> Decoded {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let mut decoder = options.read_info(bytes)?;
    let (screen_width, screen_height) = (decoder.width(), decoder.height());
    Header::new(screen_width.into(), screen_height.into(), 4)?;
    let frame = decoder.next_frame_info()?.ok_or("it has no frame")?;
    let mut header = Header::new(frame.width.into(), frame.height.into(), 4)?;
    let fills_screen = (frame.width, frame.height) == (screen_width, screen_height);
    let mut pixels = header.buffer();
    decoder.read_into_buffer(&mut pixels)?;

    // The other frames are only passed over, to see that the file is whole.
    let mut options = gif::DecodeOptions::new();
    options.skip_frame_decoding(true);
    let (mut decoder, mut frames) = (options.read_info(bytes)?, 0);
    while decoder.next_frame_info()?.is_some() {
        frames += 1;
    }
    header.flaw = match frames {
        2.. => Some(ANIMATED),
        _ => (!fills_screen).then_some("shown without the empty canvas around it"),
    };
    header.send(&pixels, sink)
}

fn webp(bytes: &[u8], sink: &mut dyn RowSink) -> Decoded {
    let declared = bytes
        .get(4..8)
        .and_then(|size| size.try_into().ok())
        .map(u32::from_le_bytes);
    if declared.is_none_or(|declared| bytes.len() < declared as usize + 8) {
        return Err("it is shorter than its header says".into());
    }
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes))?;
    decoder.set_memory_limit(MAX_BUFFER_BYTES);
    let (width, height) = decoder.dimensions();
    let mut header = Header::new(
        width as usize,
        height as usize,
        3 + usize::from(decoder.has_alpha()),
    )?;
    header.flaw = decoder.is_animated().then_some(ANIMATED);
    let mut pixels = header.buffer();
    decoder.read_image(&mut pixels)?;
    header.send(&pixels, sink)
}
