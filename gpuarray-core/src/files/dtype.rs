//! Matches element types with NumPy's, and converts between their layouts.

use super::descr::{DType, Field, Plain};
use crate::element::{Kind, Scalar, Type};

/// NumPy has no array as a whole element. This gives the innermost item, and the axes that the items take.
pub fn unwrapped(mut ty: Type) -> (Type, Vec<usize>) {
    let mut axes = Vec::new();
    while let Kind::Array(item, len) = ty.kind() {
        axes.push(len);
        ty = item;
    }
    (ty, axes)
}

/// NumPy's kind of number for a type, and the type of its one or two parts. NumPy has no `bf16`, and the
/// libraries that add one save it as two raw bytes.
fn number(ty: Type) -> Option<(char, Scalar)> {
    if let Some(part) = ty.complex_part().filter(|part| !part.is_half()) {
        return Some(('c', part));
    }
    // An enum with no fields is its discriminant.
    let ty = if ty.is_enum() && ty.part_count() == 1 { ty.part(0).0 } else { ty };
    let kind = match ty.scalar()? {
        Scalar::Bool => 'b',
        Scalar::BF16 => 'V',
        scalar if scalar.is_float() => 'f',
        scalar if scalar.is_signed() => 'i',
        _ => 'u',
    };
    Some((kind, ty.scalar()?))
}

fn is_tuple(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Record(_, fields) if fields[0].name == "0")
}

/// What a type is saved as: little-endian, and with no padding.
pub fn saved_as(ty: Type) -> DType {
    if let Some((kind, _)) = number(ty) {
        let order = if ty.size() == 1 || kind == 'V' { '|' } else { '<' };
        return DType::Plain(Plain { code: format!("{order}{kind}{}", ty.size()), kind, bytes: ty.size() });
    }
    match ty.kind() {
        Kind::Array(item, len) => DType::Array(len, Box::new(saved_as(item))),
        Kind::Record(_, fields) => {
            let name = |own: &str| if is_tuple(ty) { format!("f{own}") } else { own.to_owned() };
            DType::Record(
                fields.iter().map(|field| Field { name: name(field.name), dtype: saved_as(field.ty) }).collect(),
            )
        }
        Kind::Scalar(_) => unreachable!("every scalar is a number"),
    }
}

/// The real number or `bool` that a file's type is.
pub fn scalar_of(dtype: &DType) -> Option<Scalar> {
    use Scalar::*;
    let mut all = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64].into_iter();
    all.find(|scalar| Conversion::between(dtype, scalar.ty()).is_some())
}

/// A file's type as Rust writes it, if it is a number.
pub fn in_rust(dtype: &DType) -> Option<String> {
    match dtype {
        DType::Plain(Plain { kind: 'c', bytes: bytes @ ..=16, .. }) => Some(format!("Complex<f{}>", bytes * 4)),
        _ => scalar_of(dtype).map(|scalar| scalar.name().to_owned()),
    }
}

/// A file's type as NumPy writes it, and as Rust does.
pub fn describe(dtype: &DType) -> String {
    in_rust(dtype).map_or_else(|| dtype.to_string(), |rust| format!("`{rust}` ({dtype})"))
}

/// Where one scalar lies in a file's element, and in a device's.
struct Place {
    scalar: Scalar,
    in_file: usize,
    on_device: usize,
    big_endian: bool,
}

pub struct Conversion {
    places: Vec<Place>,
    pub file_size: usize,
    pub device_size: usize,
}

impl Conversion {
    /// `None` unless the two have the same scalars in the same arrangement.
    pub fn between(dtype: &DType, ty: Type) -> Option<Conversion> {
        let mut conversion = Conversion { places: Vec::new(), file_size: dtype.bytes()?, device_size: ty.size() };
        conversion.add((dtype, 0), (ty, 0)).map(|()| conversion)
    }

    fn add(&mut self, (dtype, in_file): (&DType, usize), (ty, on_device): (Type, usize)) -> Option<()> {
        let mut add_part = |k: usize, dtype: &DType, offset: usize| {
            let (part, at) = ty.part(k);
            self.add((dtype, in_file + offset), (part, on_device + at))
        };
        match (dtype, ty.kind()) {
            (DType::Plain(plain), _) => self.add_number(plain, in_file, (ty, on_device)),
            (DType::Array(found, item), Kind::Array(_, len)) if *found == len => {
                (0..len).try_for_each(|k| add_part(k, item, k * item.bytes()?))
            }
            (DType::Record(found), Kind::Record(_, wanted)) => {
                let (mut named, mut offset) = (Vec::new(), 0);
                for field in found {
                    // NumPy writes padding as a field with no name.
                    named.extend((!field.name.is_empty()).then_some((field, offset)));
                    offset += field.dtype.bytes()?;
                }
                (named.len() == wanted.len()).then_some(())?;
                let by_name = |k: usize| named.iter().find(|(field, _)| field.name == wanted[k].name);
                (0..wanted.len()).try_for_each(|k| {
                    let &(field, offset) = if is_tuple(ty) { named.get(k) } else { by_name(k) }?;
                    add_part(k, &field.dtype, offset)
                })
            }
            _ => None,
        }
    }

    fn add_number(&mut self, plain: &Plain, in_file: usize, (ty, on_device): (Type, usize)) -> Option<()> {
        let (_, scalar) = number(ty).filter(|&(kind, _)| (kind, ty.size()) == (plain.kind, plain.bytes))?;
        let big_endian = plain.is_big_endian();
        let place = |at| Place { scalar, in_file: in_file + at, on_device: on_device + at, big_endian };
        self.places.extend((0..ty.size()).step_by(scalar.size()).map(place));
        Some(())
    }

    /// Whole elements of a file in the device's layout, in `room` unless they are in it already.
    pub fn to_device<'a>(&self, bytes: &'a [u8], room: &'a mut Vec<u8>) -> &'a [u8] {
        self.convert(bytes, room, [self.file_size, self.device_size], |place| [place.in_file, place.on_device])
    }

    /// The other way.
    pub fn to_file<'a>(&self, bytes: &'a [u8], room: &'a mut Vec<u8>) -> &'a [u8] {
        self.convert(bytes, room, [self.device_size, self.file_size], |place| [place.on_device, place.in_file])
    }

    fn convert<'a>(
        &self,
        bytes: &'a [u8],
        room: &'a mut Vec<u8>,
        sizes: [usize; 2],
        offsets: fn(&Place) -> [usize; 2],
    ) -> &'a [u8] {
        let stays =
            |place: &Place| place.in_file == place.on_device && !place.big_endian && place.scalar != Scalar::Bool;
        if sizes[0] == sizes[1] && self.places.iter().all(stays) {
            return bytes;
        }
        room.resize(bytes.len() / sizes[0] * sizes[1], 0);
        for (source, target) in bytes.chunks_exact(sizes[0]).zip(room.chunks_exact_mut(sizes[1])) {
            for place in &self.places {
                let ([from, to], size) = (offsets(place), place.scalar.size());
                let target = &mut target[to..to + size];
                match place.scalar {
                    Scalar::Bool => target[0] = (source[from] != 0).into(),
                    _ => target.copy_from_slice(&source[from..from + size]),
                }
                if place.big_endian {
                    target.reverse();
                }
            }
        }
        room
    }
}
