//! Reads and writes a file's header.

use std::io::{self, Read};

use super::descr::{DType, Field, Plain};
use super::dtype::in_rust;
use super::invalid;
use super::literal::{self, Value};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// Version 1 can hold this. NumPy itself reads 10,000 unless it is told to trust the file.
pub const MAX_HEADER_BYTES: usize = 65_000;
/// NumPy's own limit. Each axis of a field is a level of recursion in its type.
const MAX_FIELD_AXES: usize = 64;

pub struct Header {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    /// Where the data start.
    pub len: usize,
}

/// What a file says of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayHeader {
    /// The element type as Rust writes it, such as `f32`, `bool` or `Complex<f64>`. Any other is as the file writes it.
    pub element: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
}

impl ArrayHeader {
    pub(super) fn of(header: Header) -> ArrayHeader {
        ArrayHeader { element: in_rust(&header.dtype).unwrap_or_else(|| header.dtype.to_string()), shape: header.shape }
    }
}

fn too_short() -> io::Error {
    invalid("it is too short for the header of an .npy file")
}

fn up_to(reader: &mut dyn Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
}

fn bytes(reader: &mut dyn Read, count: usize) -> io::Result<Vec<u8>> {
    Some(up_to(reader, count)?).filter(|bytes| bytes.len() == count).ok_or_else(too_short)
}

/// The header of an array in C order: of version 1, unless a field's name needs the UTF-8 of version 3.
/// The type must fit in `MAX_HEADER_BYTES`.
pub fn written(dtype: &DType, shape: &[usize]) -> Vec<u8> {
    /// NumPy starts the data on such a boundary, so that they can be mapped into memory.
    const ALIGNMENT: usize = 64;
    let text = format!("{{'descr': {dtype}, 'fortran_order': False, 'shape': {}, }}", literal::tuple(shape));
    let (version, len_bytes) = if text.is_ascii() { (1, 2) } else { (3, 4) };
    let start = MAGIC.len() + 2 + len_bytes;
    let end = (start + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [MAGIC, &[version, 0], &(end - start).to_le_bytes()[..len_bytes], text.as_bytes()].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    header
}

impl Header {
    pub fn read(reader: &mut dyn Read) -> io::Result<Header> {
        let start = up_to(reader, MAGIC.len() + 2)?;
        let (len_bytes, is_latin1) = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => (2, true),
            Some([2, 0]) => (4, true),
            Some([3, 0]) => (4, false),
            Some([major, minor]) => return Err(invalid(format!("its format is version {major}.{minor}, not 1 to 3"))),
            _ if start.starts_with(MAGIC) || MAGIC.starts_with(&start) => return Err(too_short()),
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
        let header = Header::parse(&text, start.len() + len_bytes + text_len);
        header.map_err(|reason| invalid(format!("its header cannot be read: {reason}")))
    }

    fn parse(text: &str, len: usize) -> Result<Header, String> {
        let entries = literal::dictionary(text)?;
        let entry = |name: &str| {
            let found = entries.iter().rfind(|(key, _)| matches!(key, Value::Text(key) if key == name));
            found.map(|(_, value)| value).ok_or_else(|| format!("it has no `{name}`"))
        };
        let &Value::Flag(fortran_order) = entry("fortran_order")? else {
            return Err("its `fortran_order` is not `True` or `False`".to_owned());
        };
        Ok(Header { dtype: dtype(entry("descr")?)?, shape: lengths(entry("shape")?)?, fortran_order, len })
    }
}

fn sequence(value: &Value) -> Option<&[Value]> {
    if let Value::Tuple(items) | Value::List(items) = value { Some(items) } else { None }
}

fn lengths(shape: &Value) -> Result<Vec<usize>, String> {
    let length = |value: &Value| if let &Value::Length(len) = value { Some(len) } else { None };
    let lengths = sequence(shape).and_then(|all| all.iter().map(length).collect());
    lengths.ok_or_else(|| "a shape is not a tuple of lengths from 0 to 2^64 - 1".to_owned())
}

fn dtype(descr: &Value) -> Result<DType, String> {
    match descr {
        Value::Text(code) => {
            Plain::parse(code).map(DType::Plain).ok_or_else(|| format!("its type {code:?} is not a known one"))
        }
        Value::List(fields) => fields.iter().map(field).collect::<Result<_, _>>().map(DType::Record),
        _ => Err("a type is not a string or a list of fields".to_owned()),
    }
}

fn field(field: &Value) -> Result<Field, String> {
    let (name, item, axes) = match sequence(field) {
        Some([name, item]) => (name, item, Vec::new()),
        Some([name, item, shape]) => (name, item, lengths(shape)?),
        _ => return Err("a field is not a name, a type and perhaps a shape".to_owned()),
    };
    if axes.len() > MAX_FIELD_AXES {
        return Err(format!("a field has {} axes, and the limit is {MAX_FIELD_AXES}", axes.len()));
    }
    let name = if let Some([_title, own]) = sequence(name) { own } else { name };
    let dtype = axes.iter().rfold(dtype(item)?, |item, &len| DType::Array(len, Box::new(item)));
    let Value::Text(name) = name else { return Err("a field's name is not a string".to_owned()) };
    Ok(Field { name: name.clone(), dtype })
}
