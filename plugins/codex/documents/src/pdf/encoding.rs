//! What a font's codes mean when it has no `ToUnicode` map.

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, GB18030, SHIFT_JIS, UTF_8, UTF_16BE};
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use pdf_encoding::{
    MACEXPERT, MACROMAN, STANDARD, SYMBOL, WINANSI, ZDINGBAT, glyphname_to_unicode,
};

/// The text of each of the 256 codes.
pub(super) fn of_simple_font(font: &Dict) -> Vec<Option<String>> {
    let custom = font.get::<Dict>("Encoding").unwrap_or_default();
    let base_name = font
        .get::<Name>("Encoding")
        .or_else(|| custom.get("BaseEncoding"));
    let (subtype, font_name) = (font.get::<Name>("Subtype"), font.get::<Name>("BaseFont"));
    let base = match (
        base_name.as_deref(),
        font_name.as_ref().map_or("", Name::as_str),
    ) {
        (Some(b"WinAnsiEncoding"), _) => &WINANSI,
        (Some(b"MacRomanEncoding"), _) => &MACROMAN,
        (Some(b"MacExpertEncoding"), _) => &MACEXPERT,
        (_, name) if name.ends_with("Symbol") => &SYMBOL,
        (_, name) if name.ends_with("ZapfDingbats") => &ZDINGBAT,
        _ => &STANDARD,
    };
    // The tables give the second of the two meanings that the space and the hyphen have.
    let plain = |character| match character {
        '\u{A0}' => ' ',
        '\u{AD}' => '-',
        other => other,
    };
    let mut texts: Vec<_> = (0..=u8::MAX)
        .map(|code| base.get(code).map(plain).map(String::from))
        .collect();
    let mut name_code = |code: usize, name: &str| {
        // TeX's bitmap fonts name their glyphs by number, and keep letters where ASCII has them.
        let keeps_base = subtype.as_deref() == Some(b"Type3");
        if let Some(text) = texts.get_mut(code) {
            *text = text_of_glyph(name).or_else(|| text.take().filter(|_| keeps_base));
        }
    };
    if base_name.is_none() {
        read_built_in(font, &mut name_code);
    }
    let mut code = 0;
    for item in custom
        .get::<Array>("Differences")
        .iter()
        .flat_map(Array::iter::<Object>)
    {
        match item {
            Object::Number(number) => code = number.as_i64().clamp(0, 256) as usize,
            Object::Name(name) => {
                name_code(code, name.as_str());
                code += 1;
            }
            _ => {}
        }
    }
    texts
}

/// An embedded font program has an encoding of its own, which is all that TeX's symbol fonts have.
fn read_built_in(font: &Dict, name_code: &mut impl FnMut(usize, &str)) -> Option<()> {
    let descriptor = font.get::<Dict>("FontDescriptor")?;
    if let Some(compact) = descriptor.get::<Stream>("FontFile3") {
        let program = compact.decoded().ok()?;
        let table = cff_parser::Table::parse(&program)?;
        for code in 0..=u8::MAX {
            let glyph = table.glyph_index(code).filter(|glyph| glyph.0 != 0);
            if let Some(name) = glyph.and_then(|glyph| table.glyph_name(glyph)) {
                name_code(code.into(), name);
            }
        }
        return Some(());
    }
    // A Type 1 program lists it in clear text, as `dup 65 /A put`.
    let program = descriptor.get::<Stream>("FontFile")?.decoded().ok()?;
    let clear = String::from_utf8_lossy(&program[..program.len().min(16 << 10)]);
    for entry in clear.split("dup ").skip(1) {
        if let Some((code, rest)) = entry.split_once('/')
            && let (Ok(code), Some(name)) = (code.trim().parse(), rest.split_whitespace().next())
        {
            name_code(code, name);
        }
    }
    Some(())
}

/// By the rules of the Adobe Glyph List: `f_i.alt` is `fi`, and `uni4E2D` is `中`.
fn text_of_glyph(name: &str) -> Option<String> {
    let part = |part: &str| {
        let by_number = || {
            let digits = part
                .strip_prefix("uni")
                .or(part.strip_prefix('u'))
                .filter(|it| it.len() >= 4)?;
            char::from_u32(u32::from_str_radix(digits, 16).ok()?).map(String::from)
        };
        // TeX has larger forms of brackets and operators, such as `parenleftbigg`.
        let sizes = ["big", "Big", "bigg", "Bigg", "text", "display"];
        let by_plain_form = || {
            sizes
                .iter()
                .find_map(|size| glyphname_to_unicode(part.strip_suffix(size)?))
        };
        glyphname_to_unicode(part)
            .or_else(by_plain_form)
            .map(String::from)
            .or_else(by_number)
    };
    name.split('.').next()?.split('_').map(part).collect()
}

/// The character encoding that a predefined CMap, such as `GBK-EUC-H`, takes its codes from.
pub(super) fn of_predefined_cmap(name: &str) -> Option<&'static Encoding> {
    let by_part = [
        ("UCS2", UTF_16BE),
        ("UTF16", UTF_16BE),
        ("UTF8", UTF_8),
        ("RKSJ", SHIFT_JIS),
        ("GB", GB18030),
        ("B5", BIG5),
        ("KSC", EUC_KR),
        ("EUC-", EUC_JP),
    ];
    let found = by_part.into_iter().find(|(part, _)| name.contains(part));
    found.map(|(_, encoding)| encoding)
}
