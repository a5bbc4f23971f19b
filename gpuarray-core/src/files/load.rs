//! Streams one `.npy` file to a device.

use std::io::{ErrorKind, Read};
use std::panic::Location;
use std::sync::Arc;

use super::dtype::{Conversion, describe, scalar_of, unwrapped};
use super::header::Header;
use super::{Task, invalid};
use crate::array::RELAY_BYTES;
use crate::device::Storage;
use crate::element::{Signature, Type, cast_bits, check_element, pack};
use crate::error::Caller;
use crate::exec;
use crate::graph::Node;
use crate::layout::{Axes, Layout, Shape};
use crate::{Device, Element, Error, Number, Result};

pub struct Source<'a> {
    pub reader: &'a mut dyn Read,
    /// Its bytes, unless it is a pipe.
    pub len: Option<u64>,
}

/// The array that a file is to give.
#[derive(Clone, Copy)]
pub struct Wanted {
    ty: Type,
    rank: usize,
    /// Whether the file may hold another real type.
    is_cast: bool,
    at: Caller,
}

impl Wanted {
    #[track_caller]
    pub fn exactly<T: Element, const N: usize>() -> Wanted {
        Wanted { ty: T::TYPE, rank: N, is_cast: false, at: Location::caller() }
    }

    #[track_caller]
    pub fn cast<T: Number, const N: usize>() -> Wanted {
        Wanted { is_cast: true, ..Wanted::exactly::<T, N>() }
    }
}

/// The items of a file, from its data's start.
struct Items<'a> {
    reader: &'a mut dyn Read,
    task: &'a Task,
    /// Their type once they are in the device's layout, and the one that they are then cast to.
    held: Type,
    ty: Type,
    conversion: Conversion,
    buffers: [Vec<u8>; 3],
}

impl Source<'_> {
    /// Everything that the header can show to be wrong is found before anything is allocated.
    pub fn load(self, device: &Device, wanted: Wanted, task: &Task) -> Result<(Shape, Arc<Storage>)> {
        check_element(wanted.ty, wanted.at)?;
        let header = Header::read(self.reader).map_err(|error| task.failed(error))?;
        self.load_after(&header, device, wanted, task)
    }

    /// The same, from the start of the data.
    pub fn load_after(
        self,
        header: &Header,
        device: &Device,
        wanted: Wanted,
        task: &Task,
    ) -> Result<(Shape, Arc<Storage>)> {
        let Wanted { ty, rank, is_cast, at } = wanted;
        let in_file = match scalar_of(&header.dtype) {
            _ if !is_cast || header.dtype.is_pickled() => ty,
            Some(scalar) => scalar.ty(),
            None => {
                let what = format!(
                    "it holds {}, and only `bool` and real numbers of up to 64 bits are cast",
                    describe(&header.dtype)
                );
                return Err(Error::ElementMismatch { message: task.message(what) });
            }
        };
        let (shape, held, conversion) = header.check(self.len, (in_file, rank), task, at)?;
        let long: Vec<usize> = header.shape.iter().copied().filter(|&len| len > 1).collect();
        let by_columns = header.fortran_order && long.len() > 1 && shape.count() > 0;
        let transposed = by_columns.then(|| Shape::new(&long, at));
        let transposed = transposed.transpose().map_err(|error| Error::limit(task.message(error)))?;

        let storage = Arc::new(Storage::new(device, ty, shape.count())?);
        let mut items =
            Items { reader: self.reader, task, held, ty: unwrapped(ty).0, conversion, buffers: Default::default() };
        match transposed {
            Some(of_items) => items.fill_from_columns(&storage, of_items, at)?,
            None => items.fill(&storage)?,
        }
        Ok((shape, storage))
    }
}

impl Header {
    /// The array's shape and what `conversion_to` gives, if a file of `len` bytes can hold it.
    pub fn check(
        &self,
        len: Option<u64>,
        (ty, rank): (Type, usize),
        task: &Task,
        at: Caller,
    ) -> Result<(Shape, Type, Conversion)> {
        let (item, conversion) = self.conversion_to(ty, rank, task)?;
        let shape = Shape::new(&self.shape[..rank], at).map_err(|error| Error::limit(task.message(error)))?;
        let needed = shape.count() as u128 * (ty.size() / item.size()) as u128 * conversion.file_size as u128;
        if let Some(found) = len.map(|len| len.saturating_sub(self.len as u64)).filter(|&len| needed > len.into()) {
            let what = format!("shape {:?} takes {needed} bytes, and only {found} follow the header", self.shape);
            return Err(task.failed(invalid(format!("it is cut short: {what}"))));
        }
        Ok((shape, item, conversion))
    }

    /// The type of the file's own elements, and how they convert, if they make an array of `ty` and `rank`.
    fn conversion_to(&self, ty: Type, rank: usize, task: &Task) -> Result<(Type, Conversion)> {
        if self.dtype.is_pickled() {
            return Err(task.failed(invalid("it holds pickled Python objects, which are never run; save numbers")));
        }
        let (item, item_axes) = unwrapped(ty);
        let both = || {
            let (found, shape) = (describe(&self.dtype), &self.shape);
            let wanted = match ty.complex_part() {
                Some(part) => format!("Complex<{}>", part.name()),
                None => Signature::of(ty).to_string(),
            };
            format!("it holds {found} of rank {} with shape {shape:?}, not `{wanted}` of rank {rank}", shape.len())
        };
        let Some(conversion) = Conversion::between(&self.dtype, item) else {
            return Err(Error::ElementMismatch { message: task.message(both()) });
        };
        if self.shape.get(rank..) != Some(&item_axes) {
            let items = if item_axes.is_empty() { String::new() } else { format!(" and then the axes {item_axes:?}") };
            return Err(Error::shape(task.message(both() + &items)));
        }
        if conversion.file_size > RELAY_BYTES {
            let found = format!("each element is padded to {} bytes", conversion.file_size);
            return Err(Error::limit(task.message(format!("{found}, and the limit is {RELAY_BYTES}"))));
        }
        Ok((item, conversion))
    }
}

impl Items<'_> {
    fn most_at_once(&self) -> usize {
        RELAY_BYTES / self.conversion.file_size.max(self.ty.size())
    }

    /// Fills `storage` with the next items.
    fn fill(&mut self, storage: &Storage) -> Result<()> {
        let (size, most) = (self.ty.size(), self.most_at_once());
        let (count, [read, converted, cast]) = (storage.bytes() / size, &mut self.buffers);
        for done in (0..count).step_by(most) {
            read.resize(most.min(count - done) * self.conversion.file_size, 0);
            self.reader.read_exact(read).map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => self.task.failed(invalid("it is cut short: it ends inside its data")),
                _ => self.task.failed(error),
            })?;
            let mut items = self.conversion.to_device(read, converted);
            if let (Some(from), Some(to)) = (self.held.scalar(), self.ty.scalar())
                && from != to
            {
                cast.resize(items.len() / from.size() * size, 0);
                for (source, target) in items.chunks_exact(from.size()).zip(cast.chunks_exact_mut(size)) {
                    let bits = source.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
                    target.copy_from_slice(&cast_bits(bits, from, to).to_le_bytes()[..size]);
                }
                items = cast;
            }
            if self.ty.has_enum()
                && let Some(why) = items.chunks(size).find_map(|item| self.ty.bad_tag(pack::as_bytes(item)))
            {
                return Err(self.task.failed(invalid(why)));
            }
            storage.write_at(done * size, items)?;
        }
        Ok(())
    }

    /// Fills `storage`, which has `shape`, with items in column-major order. A kernel transposes each slab
    /// of the file into its place, so neither the host nor the device holds the array twice.
    fn fill_from_columns(&mut self, storage: &Arc<Storage>, shape: Shape, at: Caller) -> Result<()> {
        let (device, backwards) = (&storage.device, (0..shape.len()).rev().collect::<Axes<usize>>());
        for slab in shape.picked(&backwards).slabs(self.most_at_once()) {
            let part = Storage::new(device, self.ty, slab.shape.count())?;
            self.fill(&part)?;
            let part = Node::permute(&Node::array(slab.shape, self.ty, Arc::new(part)), &backwards, at)?;
            let mut target = Layout::dense(&shape);
            let corner = slab.corner.picked(&backwards);
            target.offset =
                corner.iter().zip(target.strides.iter()).map(|(&index, &stride)| index * stride as usize).sum();
            exec::write_into(device, storage, &target, &part)?;
        }
        Ok(())
    }
}
