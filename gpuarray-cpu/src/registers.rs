//! A scalar for each lane of a block, in each of a program's registers.
//!
//! For one block a register may stand for memory elsewhere, so that an array is read and written where it lies.

use std::ops::Range;
use std::{ptr, slice};

use bytemuck::Pod;

use crate::columns::{CacheLine, zeroed_lines};
use crate::lookahead::{FEWEST_LANES, Lookahead};

/// `at` counts the bytes that one lane of all the registers before it takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Register {
    pub at: usize,
    pub size: usize,
}

/// Evaluates `$body` with `$name` as the unsigned integer of the given number of bytes.
macro_rules! by_size {
    ($size:expr, $name:ident => $body:expr) => {
        by_size!($size, $name => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $name:ident => $body:expr; $($bytes:literal $word:ty),*) => {
        match $size {
            $($bytes => {
                type $name = $word;
                #[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
                let result = $body;
                result
            })*
            _ => unreachable!("a scalar takes 1, 2, 4 or 8 bytes"),
        }
    };
}
pub(crate) use by_size;

/// The scalar that the low bits are.
#[inline(always)]
pub fn from_bits<T: Pod>(bits: u64) -> T {
    by_size!(size_of::<T>(), W => bytemuck::pod_read_unaligned(&(bits as W).to_ne_bytes()))
}

#[inline(always)]
pub fn to_bits<T: Pod>(scalar: T) -> u64 {
    by_size!(size_of::<T>(), W => bytemuck::pod_read_unaligned::<W>(bytemuck::bytes_of(&scalar)).into())
}

/// Where a register is read and written, or null for its own place.
#[derive(Clone, Copy)]
struct Elsewhere {
    read: *const u8,
    write: *mut u8,
}

const AT_HOME: Elsewhere = Elsewhere { read: ptr::null(), write: ptr::null_mut() };

pub struct Registers {
    /// Reached only through `start`.
    _file: Vec<CacheLine>,
    start: *mut u8,
    /// The `at` of `start`.
    first: usize,
    /// By `at`.
    elsewhere: Vec<Elsewhere>,
    moved: Vec<usize>,
    capacity: usize,
    lanes: usize,
}

/// The registers other than one that is being written.
pub struct Others<'a>(&'a Registers, Register);

impl<'a> Others<'a> {
    #[inline(always)]
    pub fn get<T: Pod>(&self, register: Register) -> &'a [T] {
        assert!(register.at != self.1.at);
        self.0.get(register)
    }

    /// What to ask for ahead of a loop over some registers, if any of them stands for an array's memory.
    #[inline(always)]
    pub fn lookahead<const N: usize>(&self, registers: [Register; N]) -> Option<Lookahead<N>> {
        if self.0.lanes < FEWEST_LANES {
            return None;
        }
        let places = registers.map(|register| (self.0.elsewhere[register.at].read, register.size));
        places.iter().any(|(first, _)| !first.is_null()).then_some(Lookahead(places))
    }
}

impl Registers {
    /// Zeros, for the registers that lie in `bytes` of each lane. `capacity` is a multiple of 8, which keeps them aligned.
    pub fn new(bytes: Range<usize>, capacity: usize) -> Registers {
        assert!(capacity.is_multiple_of(8));
        let mut file = zeroed_lines(bytes.len() * capacity);
        let (start, elsewhere) = (file.as_mut_ptr().cast(), vec![AT_HOME; bytes.end]);
        Registers { _file: file, start, first: bytes.start, elsewhere, moved: Vec::new(), capacity, lanes: capacity }
    }

    /// The lanes that there is room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The lanes in use.
    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// Starts a block of so many lanes, with every register in its own place.
    #[inline]
    pub fn begin(&mut self, lanes: usize) {
        assert!(lanes <= self.capacity);
        self.lanes = lanes;
        self.moved.drain(..).for_each(|at| self.elsewhere[at] = AT_HOME);
    }

    /// The entry of a register that is about to stand for the memory at `address`, unless that is not aligned.
    #[inline]
    fn moving(&mut self, register: Register, address: *const u8) -> Option<&mut Elsewhere> {
        let entry = (address.addr() & (register.size - 1) == 0).then_some(&mut self.elsewhere[register.at])?;
        // A loop may lend one register over and over.
        if self.moved.len() < 16 || !self.moved.contains(&register.at) {
            self.moved.push(register.at);
        }
        Some(entry)
    }

    /// Makes the scalars from `first` on the register's, until it is written or the next block begins.
    ///
    /// # Safety
    ///
    /// There is one for each lane, and until then nothing writes or frees them.
    #[inline]
    pub unsafe fn lend(&mut self, register: Register, first: *const u8) {
        match self.moving(register, first) {
            Some(entry) => entry.read = first,
            None => {
                let own = self.bytes_mut(register);
                // SAFETY: the caller's promise.
                own.copy_from_slice(unsafe { slice::from_raw_parts(first, own.len()) })
            }
        }
    }

    /// Has the register written at `first` until the next block begins, if that can be done. It was done if the register's
    /// bytes are then found there.
    ///
    /// # Safety
    ///
    /// There is room for each lane, and until then nothing else touches it, nor is it lent.
    #[inline]
    pub unsafe fn divert(&mut self, register: Register, first: *mut u8) {
        if let Some(entry) = self.moving(register, first) {
            entry.write = first;
        }
    }

    #[inline(always)]
    fn home<T>(&self, register: Register) -> *mut u8 {
        assert!(
            size_of::<T>() == register.size
                && self.first <= register.at
                && register.at + register.size <= self.elsewhere.len()
        );
        self.start.wrapping_add((register.at - self.first) * self.capacity)
    }

    #[inline(always)]
    pub fn get<T: Pod>(&self, register: Register) -> &[T] {
        let (home, read) = (self.home::<T>(register), self.elsewhere[register.at].read);
        // SAFETY: either place is aligned, has this many scalars, and is written only through `&mut self`.
        unsafe { slice::from_raw_parts(if read.is_null() { home.cast_const() } else { read }.cast(), self.lanes) }
    }

    /// One register to write, and the rest to read. If it was lent, what it held is gone.
    #[inline(always)]
    pub fn split<T: Pod>(&mut self, register: Register) -> (&mut [T], Others<'_>) {
        let (home, entry) = (self.home::<T>(register), &mut self.elsewhere[register.at]);
        entry.read = entry.write;
        let first = if entry.write.is_null() { home } else { entry.write };
        // SAFETY: as in `get`. No other register is read from there, and `Others` refuses this one.
        (unsafe { slice::from_raw_parts_mut(first.cast(), self.lanes) }, Others(self, register))
    }

    #[inline(always)]
    pub fn get_mut<T: Pod>(&mut self, register: Register) -> &mut [T] {
        self.split(register).0
    }

    /// The bytes of two registers in their own places, to write.
    #[inline]
    pub fn both_mut(&mut self, registers: [Register; 2]) -> [&mut [u8]; 2] {
        assert!(registers[0].at != registers[1].at);
        registers.map(|register| {
            self.elsewhere[register.at] = AT_HOME;
            // SAFETY: as in `get`, and the two do not overlap.
            unsafe {
                slice::from_raw_parts_mut(
                    by_size!(register.size, W => self.home::<W>(register)),
                    self.lanes * register.size,
                )
            }
        })
    }

    /// The bytes of the lanes in use.
    #[inline]
    pub fn bytes(&self, register: Register) -> &[u8] {
        by_size!(register.size, W => bytemuck::cast_slice(self.get::<W>(register)))
    }

    #[inline]
    pub fn bytes_mut(&mut self, register: Register) -> &mut [u8] {
        by_size!(register.size, W => bytemuck::cast_slice_mut(self.get_mut::<W>(register)))
    }

    /// The bits in one lane of a register.
    #[inline(always)]
    pub fn bits(&self, register: Register, lane: usize) -> u64 {
        by_size!(register.size, W => self.get::<W>(register)[lane].into())
    }

    #[inline(always)]
    pub fn set_bits(&mut self, register: Register, lane: usize, bits: u64) {
        by_size!(register.size, W => self.get_mut::<W>(register)[lane] = bits as W);
    }

    /// Copies one lane of some registers to others, for as many as both lists have.
    pub fn copy_lane(&mut self, to: &[Register], from: &[Register], lane: usize) {
        to.iter().zip(from).for_each(|(&to, &from)| self.set_bits(to, lane, self.bits(from, lane)));
    }
}
