//! Where native code keeps values and variables, and how it reads and writes them and arrays.
//!
//! A value is its scalars, in registers. One that is indexed has a *home* in memory too, and so has each variable that is not
//! a scalar.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlags};
use cranelift_frontend::Variable;
use gpuarray_core::__backend::ir::{Atomic, Part, Place, Root, Value, Var};
use gpuarray_core::__backend::{Scalar, Type};

use super::callouts;
use super::lanes::{Lanes, WIDTH, by_lane, is_packable, type_of, vector_count, vector_of};
use super::operations::constant_bits;
use super::statements::Emitter;

/// For memory that may be read and written at any alignment.
pub const PLAIN: MemFlags = MemFlags::new().with_notrap();
/// For memory that does not change during a call, and can be read wherever its address is known.
pub const FIXED: MemFlags = PLAIN.with_readonly().with_can_move();

#[derive(Clone, Copy)]
pub struct Home {
    pub start: ir::Value,
    /// Whether each thread of a group has its own, one after another.
    pub is_per_thread: bool,
    pub is_fixed: bool,
}

impl Emitter<'_> {
    /// The address of some new scratch memory.
    pub fn scratch(&mut self, bytes: usize) -> ir::Value {
        let offset = self.scratch_bytes;
        self.scratch_bytes += bytes.next_multiple_of(16);
        self.builder.ins().iadd_imm(self.arguments.scratch, offset as i64)
    }

    pub fn own_home(&mut self, ty: Type) -> Home {
        Home { start: self.scratch(ty.size()), is_per_thread: false, is_fixed: false }
    }

    /// One of the addresses that the code is given.
    pub fn given_address(&mut self, number: usize) -> ir::Value {
        self.builder.ins().load(I64, FIXED, self.arguments.addresses, 8 * number as i32)
    }

    /// `start + index * size`.
    pub fn indexed(&mut self, start: Lanes, index: Lanes, size: usize) -> Lanes {
        by_lane(&mut self.builder, [(start, Scalar::U64), (index, Scalar::U64)], |it, [start, index]| {
            let offset = it.ins().imul_imm(index, size as i64);
            it.ins().iadd(start, offset)
        })
    }

    pub fn home_address(&mut self, root: Root) -> Lanes {
        let (home, size) = (self.homes[&root], self.function.root_type(root).size());
        match home.is_per_thread {
            true => self.indexed(Lanes::One(home.start), Lanes::One(self.lane), size),
            false => Lanes::One(home.start),
        }
    }

    /// The address of a place in memory, and an offset from it.
    fn address(&mut self, place: &Place) -> (Lanes, usize) {
        let (mut ty, mut fixed) = (self.function.root_type(place.root), 0);
        let mut address = match place.root {
            Root::Element { array, offset } => {
                let (start, offset) = (self.given_address(self.first_array + array as usize), self.scalar(offset));
                self.indexed(Lanes::One(start), offset, ty.size())
            }
            root => self.home_address(root),
        };
        for part in &place.path {
            let (inner, offset) = ty.part(if let Part::Fixed(k) = part { *k as usize } else { 0 });
            if let Part::Indexed(index) = part {
                let index = self.scalar(*index);
                address = self.indexed(address, index, inner.size());
            }
            (ty, fixed) = (inner, fixed + offset);
        }
        (address, fixed)
    }

    /// Reads a scalar for each lane, and makes any `bool` 0 or 1.
    pub fn read_scalar(&mut self, scalar: Scalar, flags: MemFlags, address: Lanes, offset: usize) -> Lanes {
        by_lane(&mut self.builder, [(address, Scalar::U64)], |it, [address]| {
            let value = it.ins().load(type_of(scalar), flags, address, offset as i32);
            if scalar == Scalar::Bool { it.ins().icmp_imm(IntCC::NotEqual, value, 0) } else { value }
        })
    }

    pub fn read(&mut self, ty: Type, flags: MemFlags, (address, offset): (Lanes, usize)) -> Vec<Lanes> {
        ty.leaves().iter().map(|leaf| self.read_scalar(leaf.scalar, flags, address, offset + leaf.offset)).collect()
    }

    pub fn write(&mut self, ty: Type, (address, offset): (Lanes, usize), scalars: &[Lanes]) {
        /// The most stores of one scalar that are not made a loop.
        const LONGEST_FILL: usize = 32;
        let (leaves, address) = (ty.leaves(), address.one());
        if scalars.len() <= LONGEST_FILL || ty.has_padding() || scalars.iter().any(|scalar| *scalar != scalars[0]) {
            for (leaf, scalar) in leaves.iter().zip(scalars) {
                self.builder.ins().store(PLAIN, scalar.one(), address, (offset + leaf.offset) as i32);
            }
            return;
        }
        let [first, end] = [0, scalars.len()].map(|k| self.builder.ins().iconst(I64, k as i64));
        self.count(first, end, 1, |this, k| {
            let address = this.indexed(Lanes::One(address), Lanes::One(k), leaves[0].scalar.size()).one();
            this.builder.ins().store(PLAIN, scalars[0].one(), address, offset as i32);
        });
    }

    /// Where the current lanes start in the register whose address is the given one of this number.
    fn column(&mut self, number: usize, scalar: Scalar) -> Lanes {
        let start = self.given_address(number);
        self.indexed(Lanes::One(start), Lanes::One(self.lane), scalar.size())
    }

    pub fn read_column(&mut self, number: usize, scalar: Scalar) -> Lanes {
        let first = self.column(number, scalar);
        match self.packing {
            None => self.read_scalar(scalar, FIXED, first, 0),
            Some(_) if is_packable(scalar) && scalar != Scalar::Bool => {
                Lanes::from_vectors(vector_count(scalar), |half| {
                    self.builder.ins().load(vector_of(scalar), FIXED, first.one(), 16 * half as i32)
                })
            }
            Some(_) => {
                Lanes::Each(std::array::from_fn(|k| self.read_scalar(scalar, FIXED, first, k * scalar.size()).one()))
            }
        }
    }

    pub fn write_column(&mut self, number: usize, scalar: Scalar, lanes: Lanes) {
        let (first, builder) = (self.column(number, scalar).one(), &mut self.builder);
        let values = match lanes {
            Lanes::Packed(vectors) if scalar != Scalar::Bool => vectors[..vector_count(scalar)].to_vec(),
            _ => (0..if self.packing.is_some() { WIDTH } else { 1 }).map(|k| lanes.lane(builder, scalar, k)).collect(),
        };
        for (value, k) in values.into_iter().zip(0..) {
            let bytes = builder.func.dfg.value_type(value).bytes() as i32;
            builder.ins().store(PLAIN, value, first, k * bytes);
        }
    }

    /// The scalars of a value.
    pub fn scalars(&mut self, value: Value) -> Vec<Lanes> {
        self.values[value.0 as usize].clone().unwrap_or_else(|| self.load(&Root::Value(value).into()))
    }

    pub fn scalar(&mut self, value: Value) -> Lanes {
        self.scalars(value)[0]
    }

    /// Gives a value its scalars, and fills its home if it needs one.
    pub fn bind(&mut self, value: Value, scalars: Vec<Lanes>) {
        let (root, ty) = (Root::Value(value), self.function.ty(value));
        if self.indexed_roots.contains(&root) && !self.homes.contains_key(&root) {
            let home = self.table(ty, &scalars).unwrap_or_else(|| self.own_home(ty));
            self.homes.insert(root, home);
        }
        if self.homes.get(&root).is_some_and(|home| !home.is_fixed) {
            let address = self.home_address(root);
            self.write(ty, (address, 0), &scalars);
        }
        self.values[value.0 as usize] = Some(scalars);
    }

    /// A home that is filled once and for all, if every scalar is constant.
    fn table(&mut self, ty: Type, scalars: &[Lanes]) -> Option<Home> {
        let mut words = vec![0u64; ty.words()];
        for (leaf, scalar) in ty.leaves().iter().zip(scalars) {
            let (bits, size) = (constant_bits(&self.builder, scalar.one())?, leaf.scalar.size());
            bytemuck::cast_slice_mut(&mut words)[leaf.offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        let start = self.builder.ins().iconst(I64, words.as_ptr().expose_provenance() as i64);
        self.tables.push(words);
        Some(Home { start, is_per_thread: false, is_fixed: true })
    }

    /// The registers of a variable that is a scalar.
    pub fn declare(&mut self, var: Var, scalar: Scalar) -> Vec<Variable> {
        let (ty, count) = match self.packing.is_some_and(|variation| variation.varies(Root::Var(var))) {
            false => (type_of(scalar), 1),
            true if is_packable(scalar) => (vector_of(scalar), vector_count(scalar)),
            true => (type_of(scalar), WIDTH),
        };
        (0..count).map(|_| self.builder.declare_var(ty)).collect()
    }

    pub fn load(&mut self, place: &Place) -> Vec<Lanes> {
        let (ty, is_fixed) =
            (self.function.place_type(place), place.path.iter().all(|it| matches!(it, Part::Fixed(_))));
        match place.root {
            Root::Value(value) if is_fixed && self.values[value.0 as usize].is_some() => {
                let whole = self.values[value.0 as usize].as_ref().expect("it was just seen");
                whole[self.function.scalars_before(place)..][..ty.scalar_count()].to_vec()
            }
            Root::Var(var) if !self.vars[var.0 as usize].is_empty() => {
                let values: Vec<_> = self.vars[var.0 as usize].iter().map(|&part| self.builder.use_var(part)).collect();
                vec![match values[..] {
                    [a, b, c, d] => Lanes::Each([a, b, c, d]),
                    [only] if !self.builder.func.dfg.value_type(only).is_vector() => Lanes::One(only),
                    _ => Lanes::Packed([values[0], values[values.len() - 1]]),
                }]
            }
            root => {
                let is_movable = is_fixed && self.homes.get(&root).is_some_and(|home| home.is_fixed);
                let address = self.address(place);
                self.read(ty, if is_movable { FIXED } else { PLAIN }, address)
            }
        }
    }

    pub fn store(&mut self, place: &Place, scalars: &[Lanes]) {
        let ty = self.function.place_type(place);
        match (place.root, ty.scalar()) {
            (Root::Var(var), Some(scalar)) if !self.vars[var.0 as usize].is_empty() => {
                let is_varied = self.packing.is_some_and(|variation| variation.varies(place.root));
                for (k, part) in self.vars[var.0 as usize].clone().into_iter().enumerate() {
                    let value = match is_varied && is_packable(scalar) {
                        true => scalars[0].vectors(&mut self.builder, scalar)[k],
                        false => scalars[0].lane(&mut self.builder, scalar, k),
                    };
                    self.builder.def_var(part, value);
                }
            }
            _ => {
                let address = self.address(place);
                self.write(ty, address, scalars);
            }
        }
    }

    /// Updates an element, and gives its old value.
    pub fn atomic(&mut self, op: Atomic, array: u32, offset: Value, operand: Value) -> ir::Value {
        let address = self.address(&Root::Element { array, offset }.into()).0.one();
        let (scalar, operand) = (self.function.scalar(operand), self.scalar(operand).one());
        if scalar.is_float() {
            return callouts::on_bits(
                &mut self.builder,
                callouts::float_atomic(op, scalar),
                [address, operand],
                scalar,
            );
        }
        // No other thread has a group's own memory.
        if op == Atomic::Add && array as usize >= self.first_shared {
            let old = self.builder.ins().load(type_of(scalar), PLAIN, address, 0);
            let new = self.builder.ins().iadd(old, operand);
            self.builder.ins().store(PLAIN, new, address, 0);
            return old;
        }
        let op = match (op, scalar.is_signed()) {
            (Atomic::Add, _) => AtomicRmwOp::Add,
            (Atomic::Min, true) => AtomicRmwOp::Smin,
            (Atomic::Min, false) => AtomicRmwOp::Umin,
            (Atomic::Max, true) => AtomicRmwOp::Smax,
            (Atomic::Max, false) => AtomicRmwOp::Umax,
        };
        self.builder.ins().atomic_rmw(type_of(scalar), MemFlags::trusted(), op, address, operand)
    }
}
