//! A scalar in each of the lanes that are being run, in whichever registers it is in.

use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlags};
use cranelift_frontend::FunctionBuilder;
use gpuarray_core::__backend::Scalar;

/// The lanes that packed code takes at a time.
pub const WIDTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    /// The same in all, or there is only one. A `bool` is a byte of 0 or 1, and a half is its bits.
    One(ir::Value),
    Each([ir::Value; WIDTH]),
    /// Vectors of 128 bits, which are the same one unless it is an `f64`. A `bool` is a mask of 32 bits.
    Packed([ir::Value; 2]),
}

/// Whether it is kept in vectors. Those of 64-bit integers have too few instructions to gain.
pub fn is_packable(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F32 | Scalar::F64 | Scalar::I32 | Scalar::U32 | Scalar::Bool)
}

pub fn type_of(scalar: Scalar) -> ir::Type {
    match scalar {
        Scalar::F32 => F32,
        Scalar::F64 => F64,
        _ => [I8, I16, I32, I64][scalar.size().ilog2() as usize],
    }
}

pub fn vector_of(scalar: Scalar) -> ir::Type {
    let lane = if scalar == Scalar::Bool { I32 } else { type_of(scalar) };
    lane.by(16 / lane.bytes()).expect("it fits")
}

/// How many vectors its lanes fill.
pub fn vector_count(scalar: Scalar) -> usize {
    if scalar.size() == 8 { 2 } else { 1 }
}

/// The same bits as another type.
pub fn recast(builder: &mut FunctionBuilder, ty: ir::Type, value: ir::Value) -> ir::Value {
    match builder.func.dfg.value_type(value) == ty {
        true => value,
        false => builder.ins().bitcast(ty, MemFlags::new().with_endianness(Endianness::Little), value),
    }
}

/// A vector of four of the eight 32-bit words in two others.
pub fn pick_words(builder: &mut FunctionBuilder, vectors: [ir::Value; 2], words: [u8; 4], ty: ir::Type) -> ir::Value {
    let [a, b] = vectors.map(|vector| recast(builder, I8X16, vector));
    let bytes: Vec<u8> = words.into_iter().flat_map(|word| 4 * word..4 * word + 4).collect();
    let order = builder.func.dfg.immediates.push(bytes.into());
    let picked = builder.ins().shuffle(a, b, order);
    recast(builder, ty, picked)
}

/// A mask of `bool`s, as one for each vector of a scalar.
pub fn mask_for(builder: &mut FunctionBuilder, mask: ir::Value, scalar: Scalar) -> [ir::Value; 2] {
    match scalar.size() {
        8 => [[0, 0, 1, 1], [2, 2, 3, 3]].map(|words| pick_words(builder, [mask; 2], words, I64X2)),
        _ => [mask; 2],
    }
}

impl Lanes {
    /// Makes `count` vectors.
    pub fn from_vectors(count: usize, mut make: impl FnMut(usize) -> ir::Value) -> Lanes {
        let first = make(0);
        Lanes::Packed([first, if count == 2 { make(1) } else { first }])
    }

    pub fn is_one(self) -> bool {
        matches!(self, Lanes::One(_))
    }

    pub fn is_packed(self) -> bool {
        matches!(self, Lanes::Packed(_))
    }

    pub fn one(self) -> ir::Value {
        let Lanes::One(value) = self else { unreachable!("it is the same in every lane") };
        value
    }

    /// The value in one lane.
    pub fn lane(self, builder: &mut FunctionBuilder, scalar: Scalar, lane: usize) -> ir::Value {
        match self {
            Lanes::One(value) => value,
            Lanes::Each(values) => values[lane],
            Lanes::Packed(vectors) => {
                let each = WIDTH / vector_count(scalar);
                let value = builder.ins().extractlane(vectors[lane / each], (lane % each) as u8);
                if scalar == Scalar::Bool {
                    builder.ins().icmp_imm(ir::condcodes::IntCC::NotEqual, value, 0)
                } else {
                    value
                }
            }
        }
    }

    pub fn vectors(self, builder: &mut FunctionBuilder, scalar: Scalar) -> [ir::Value; 2] {
        let (ty, each) = (vector_of(scalar), WIDTH / vector_count(scalar));
        let widen = |builder: &mut FunctionBuilder, value| match scalar {
            Scalar::Bool => builder.ins().bmask(I32X4.lane_type(), value),
            _ => value,
        };
        match self {
            Lanes::Packed(vectors) => vectors,
            Lanes::One(value) => {
                let value = widen(builder, value);
                [builder.ins().splat(ty, value); 2]
            }
            Lanes::Each(values) => {
                let values = values.map(|value| widen(builder, value));
                let packed = Lanes::from_vectors(vector_count(scalar), |half| {
                    let first = builder.ins().splat(ty, values[half * each]);
                    (1..each).fold(first, |all, k| builder.ins().insertlane(all, values[half * each + k], k as u8))
                });
                packed.vectors(builder, scalar)
            }
        }
    }

    /// The registers that it is in.
    pub fn registers(&self) -> &[ir::Value] {
        match self {
            Lanes::One(value) => std::slice::from_ref(value),
            Lanes::Each(values) => values,
            Lanes::Packed(vectors) => &vectors[..if vectors[0] == vectors[1] { 1 } else { 2 }],
        }
    }
}

/// Applies an operation on scalars to each lane of its operands.
pub fn by_lane<const N: usize>(
    builder: &mut FunctionBuilder,
    operands: [(Lanes, Scalar); N],
    mut operation: impl FnMut(&mut FunctionBuilder, [ir::Value; N]) -> ir::Value,
) -> Lanes {
    let mut of_lane = |lane| {
        let values = operands.map(|(lanes, scalar)| lanes.lane(builder, scalar, lane));
        operation(builder, values)
    };
    match operands.iter().all(|(lanes, _)| lanes.is_one()) {
        true => Lanes::One(of_lane(0)),
        false => Lanes::Each(std::array::from_fn(of_lane)),
    }
}

/// Whether to work on vectors. A `bool` that is in scalar registers is mostly the check of an index, and is best left there.
pub fn should_pack(operands: &[Lanes], scalar: Scalar) -> bool {
    let is_worth = |lanes: &Lanes| if scalar == Scalar::Bool { lanes.is_packed() } else { !lanes.is_one() };
    is_packable(scalar) && operands.iter().any(is_worth)
}

/// Applies an operation that takes vectors as well as scalars to operands of one type.
pub fn by_vector<const N: usize>(
    builder: &mut FunctionBuilder,
    operands: [Lanes; N],
    scalar: Scalar,
    mut operation: impl FnMut(&mut FunctionBuilder, [ir::Value; N]) -> ir::Value,
) -> Lanes {
    if !should_pack(&operands, scalar) {
        return by_lane(builder, operands.map(|lanes| (lanes, scalar)), operation);
    }
    let vectors = operands.map(|lanes| lanes.vectors(builder, scalar));
    Lanes::from_vectors(vector_count(scalar), |half| operation(builder, vectors.map(|both| both[half])))
}
