//! Reads a file's header. `npyz` parses it, once it is in the narrow form that `npyz` accepts.

use std::io::{self, ErrorKind, Read};

use npyz::{DType, NpyHeader, Order};
use py_literal::Value;

use super::invalid;

const MAGIC: &[u8] = b"\x93NUMPY";
/// Also as long as `npyz` can write. NumPy itself reads 10,000 unless it is told to trust the file.
pub const MAX_HEADER_BYTES: usize = 65_000;
/// The time that the parser takes to refuse a text doubles with each bracket around the mistake.
pub const MAX_NESTED_RECORDS: usize = 8;

pub struct Header {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub order: Order,
    /// Where the data start.
    pub len: usize,
}

fn bytes(reader: &mut dyn Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    reader.read_exact(&mut bytes).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => invalid("it is too short for the header of an .npy file"),
        _ => error,
    })?;
    Ok(bytes)
}

impl Header {
    pub fn read(reader: &mut dyn Read) -> io::Result<Header> {
        let start = bytes(reader, MAGIC.len() + 2)?;
        let (len_bytes, is_latin1) = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => (2, true),
            Some([2, 0]) => (4, true),
            Some([3, 0]) => (4, false),
            Some([major, minor]) => return Err(invalid(format!("its format is version {major}.{minor}, not 1 to 3"))),
            _ if start.starts_with(b"PK") => return Err(invalid("it is an .npz archive; use `load_npz`")),
            _ if start[0] == 0x80 => return Err(invalid("it is a pickle, which is never run; use `numpy.save`")),
            _ => return Err(invalid("it is not an .npy file, which would start with `\\x93NUMPY`")),
        };
        let text_len = bytes(reader, len_bytes)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        if text_len > MAX_HEADER_BYTES {
            return Err(invalid(format!("its header has {text_len} bytes, and the limit is {MAX_HEADER_BYTES}")));
        }
        let text = match bytes(reader, text_len)? {
            text if is_latin1 => text.into_iter().map(char::from).collect(),
            text => String::from_utf8(text).map_err(|_| invalid("its header is not UTF-8"))?,
        };
        let unreadable = |reason: &dyn std::fmt::Display| invalid(format!("its header cannot be read: {reason}"));
        let mut dict = tidied(&text)?.parse().map_err(|_| unreadable(&"it is not a Python literal"))?;
        let shape = take_shape(&mut dict).ok_or_else(|| unreadable(&"it has no shape that is a tuple of lengths"))?;
        let text = dict.format_ascii().map_err(|error| unreadable(&error))?;
        let again = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
        let header = NpyHeader::from_reader(&again[..]).map_err(|error| unreadable(&error))?;
        Ok(Header { dtype: header.dtype(), shape, order: header.order(), len: start.len() + len_bytes + text_len })
    }
}

/// The same literal on one line, without Python 2's `2L` and `u'a'`, and with a comma after every last item,
/// which the parser would otherwise read twice at each depth.
pub fn tidied(text: &str) -> io::Result<String> {
    let (mut out, mut chars, mut quote, mut depth) = (String::new(), text.chars(), None, 0usize);
    while let Some(next) = chars.next() {
        match (quote, next) {
            (Some(_), '\\') => out.extend([next].into_iter().chain(chars.next())),
            (Some(open), _) => {
                quote = quote.filter(|_| next != open);
                out.push(next);
            }
            (None, ' ' | '\t' | '\r' | '\n' | '\0') => {}
            (None, 'L') if out.ends_with(|last: char| last.is_ascii_digit()) => {}
            (None, 'u') if chars.as_str().starts_with(['\'', '"']) => {}
            (None, ')' | ']' | '}') => {
                depth = depth.saturating_sub(1);
                out.extend((!out.ends_with([',', '(', '[', '{'])).then_some(',').into_iter().chain([next]));
            }
            (None, _) => {
                depth += usize::from(matches!(next, '(' | '[' | '{'));
                quote = Some(next).filter(|next| matches!(next, '\'' | '"'));
                out.push(next);
            }
        }
        // The dictionary, a list and a tuple for each record, and a field's shape.
        if depth > 2 * MAX_NESTED_RECORDS + 2 {
            return Err(invalid(format!("its records are nested over {MAX_NESTED_RECORDS} deep, which is the limit")));
        }
    }
    Ok(out)
}

/// Takes the shape out of a header, since `npyz` multiplies it unchecked, and drops the titles of its fields.
fn take_shape(header: &mut Value) -> Option<Vec<usize>> {
    let Value::Dict(entries) = header else { return None };
    let mut shape = None;
    for (key, value) in entries {
        match key.as_string()?.as_str() {
            "shape" => shape = Some(std::mem::replace(value, Value::Tuple(Vec::new()))),
            _ => drop_titles(value),
        }
    }
    let (Value::Tuple(lengths) | Value::List(lengths)) = shape? else { return None };
    lengths.iter().map(|len| len.as_integer()?.try_into().ok()).collect()
}

fn drop_titles(descr: &mut Value) {
    let Value::List(fields) = descr else { return };
    for field in fields {
        if let Value::Tuple(parts) = field
            && let [name, dtype, ..] = &mut parts[..]
        {
            if let Some([_title, own]) = name.as_tuple().map(Vec::as_slice) {
                *name = own.clone();
            }
            drop_titles(dtype);
        }
    }
}
