//! The structs of DLPack, as `dlpack.h` lays them out.

use std::ffi::c_void;
use std::fmt;

use crate::element::{Scalar, Type};
use crate::{Error, Result};

pub const MAJOR_VERSION: u32 = 1;
pub const READ_ONLY: u64 = 1;
pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;

/// `DLManagedTensorVersioned`. Under another major version, only the fields up to `deleter` may be read.
#[repr(C)]
pub struct Managed {
    pub version: [u32; 2],
    pub manager: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    pub flags: u64,
    pub tensor: Description,
}

/// `DLManagedTensor`, of DLPack 0.x.
#[repr(C)]
pub struct Unversioned {
    pub tensor: Description,
    pub manager: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Unversioned)>,
}

/// `DLTensor`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Description {
    pub data: *mut c_void,
    pub device: Place,
    pub rank: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    /// In elements. Older producers leave it null for row-major order.
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// `DLDevice`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub kind: i32,
    pub id: i32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Place { kind: CPU, id: 0 } => write!(f, "`cpu`"),
            Place { kind: CUDA, id } => write!(f, "`cuda:{id}`"),
            Place { kind, id } => write!(f, "device {id} of DLPack's type {kind}"),
        }
    }
}

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    pub fn of(ty: Type) -> Result<DataType> {
        let code = match (ty.scalar(), ty.complex_part()) {
            (Some(Scalar::Bool), _) => 6,
            (Some(Scalar::BF16), _) => 4,
            (Some(scalar), _) if scalar.is_float() => 2,
            (Some(scalar), _) if scalar.is_signed() => 0,
            (Some(_), _) => 1,
            (_, Some(part)) if part != Scalar::BF16 => 5,
            _ => {
                let advice = "exchange numbers, and `reinterpret` or `unzip` them";
                return Err(Error::unsupported(format!("DLPack has no type for `{ty:?}`: {advice}")));
            }
        };
        Ok(DataType { code, bits: (8 * ty.size()) as u8, lanes: 1 })
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DataType { code, bits, lanes } = *self;
        match ["int", "uint", "float", "handle", "bfloat", "complex", "bool"].get(usize::from(code)) {
            Some(name) => write!(f, "{name}{bits}")?,
            None => write!(f, "DLPack's type {code} with {bits} bits")?,
        }
        if lanes == 1 { Ok(()) } else { write!(f, " in {lanes} lanes") }
    }
}
