//! What a `#[kernel]` has beyond a closure: its place in the launch, shared memory, barriers and shuffles.

use std::rc::Rc;

use super::recall::Start;
use super::tracer::{record, with};
use super::{Closure, Handle, Sym};
use crate::device::site::{Cause, Site};
use crate::element::{Kind, Scalar, Type};
use crate::error::Caller;
use crate::ir::{Binary, Op, Stmt};
use crate::step::Groups;
use crate::{Error, Few, Result};

/// The most threads in a subgroup. It is NVIDIA's warp, and other devices imitate it, so results do not differ.
pub(crate) const SUBGROUP: usize = 32;

/// The most shared memory that is declared with the kernel, of the 48 KiB that CUDA allows that way.
const FIXED_BYTES: usize = 40 << 10;

const RACE: &str = "the threads of a group disagree on whether to come here: they race on the memory that decides it";

#[derive(Clone, Copy)]
pub(crate) enum Id {
    Local,
    Group,
    Global,
    GroupSize,
    GroupCount,
    GlobalSize,
}

/// A shared array: its bytes, and whether they are the same on every call.
#[derive(Clone, Copy)]
pub(crate) struct SharedBytes {
    pub bytes: usize,
    pub is_fixed: bool,
}

/// What a kernel turned out to use.
#[derive(Default)]
pub(crate) struct Needs {
    /// Whether it asked anything about its group.
    pub knows_group: bool,
    pub barriers: bool,
    pub shuffles: bool,
    pub shared: Vec<SharedBytes>,
    pub sites: Vec<Site>,
    /// The capture that the sites count from.
    pub first_site: u32,
}

/// The state of a kernel's recording.
pub(super) struct Group {
    /// The thread's number in its group, a `u32`.
    thread: Sym,
    threads: usize,
    /// For each axis, each kind of [`Id`].
    ids: [[Sym; 6]; 3],
    /// Whether the thread is one of those that run. The body goes under this condition.
    pub inside: Sym,
    pub needs: Needs,
}

/// A length, as an argument that is visibly narrow if it is narrow.
fn argument(len: usize) -> Sym {
    u32::try_from(len).map_or_else(|_| Sym::capture(&len, None), |len| Sym::capture(&len, None)).cast(Scalar::U64)
}

/// Records a kernel whose parameters are its thread's number and its group's along each axis, all `u32`.
/// Of the threads of `grid`, those run that are under `threads` along each axis.
pub(crate) fn trace(
    grid: &Groups,
    threads: [usize; 3],
    at: Caller,
    mut body: impl FnMut(),
) -> Result<(Closure, Rc<Needs>)> {
    let (closure, needs) = record(&[Type::U32; 4], at, &mut |params| {
        let (thread, mut inside) = (params[0], Sym::boolean(true));
        thread.promise((0, grid.threads_each() as i128 - 1));
        let ids = std::array::from_fn(|axis| {
            let (size, count, group) = (grid.size[axis], grid.count[axis], params[1 + axis]);
            let wide = |value: usize| Sym::bits(Scalar::U64, value as u64);
            if axis >= grid.rank {
                return [0, 0, 0, 1, 1, 1].map(wide);
            }
            group.promise((0, count as i128 - 1));
            let inner = grid.size[..axis].iter().product::<usize>();
            let local = match (size, inner * size == grid.threads_each()) {
                (1, _) => thread.like(0.0),
                (_, true) => thread / inner as u64,
                (_, false) => thread / inner as u64 % size as u64,
            };
            let narrowest = if size * count <= 1 << 32 { Scalar::U32 } else { Scalar::U64 };
            let global = group.cast(narrowest) * size as u64 + local.cast(narrowest);
            let [local, group, global] = [local, group, global].map(|id| id.cast(Scalar::U64));
            let global_size = argument(threads[axis]);
            if threads[axis] < size * count {
                inside = inside & global.lt(global_size);
            }
            [local, group, global, wide(size), argument(count), global_size]
        });
        with(|tracer| {
            tracer.group =
                Some(Box::new(Group { thread, threads: grid.threads_each(), ids, inside, needs: Needs::default() }));
        });
        body();
        with(|tracer| {
            if !matches!(tracer.start, Some(Start::Recalled(_))) {
                tracer.close();
            }
        });
        Few::new()
    })?;
    Ok((closure, needs.expect("a kernel has needs")))
}

/// Fails the recording unless it is of a kernel.
fn in_kernel<R>(name: &str, action: impl FnOnce(&mut Group) -> R) -> Option<R> {
    with(|tracer| {
        let outcome = tracer.group.as_deref_mut().map(action);
        if outcome.is_none() {
            tracer
                .fail(Error::unsupported, &format!("`{name}` works only in a `#[kernel]`, whose threads have groups"));
        }
        outcome
    })
}

/// The value of an argument that must be known before the launch, and whether it may differ from call to call.
fn known(value: Sym, what: &str) -> Option<(usize, bool)> {
    with(|tracer| {
        let known = tracer.evaluate(value.0).map(|(value, varies)| (value as usize, varies));
        if known.is_none() {
            let rule = "must follow from constants, the kernel's arguments and `group_size`, with no `let mut` between";
            tracer.fail(Error::unsupported, &format!("{what} {rule}"));
        }
        known
    })
}

pub(crate) fn id(name: &str, id: Id, axis: Sym) -> Sym {
    let ids = in_kernel(name, |group| {
        group.needs.knows_group |= !matches!(id, Id::Global | Id::GlobalSize);
        group.ids.map(|ids| ids[id as usize])
    });
    let Some(ids) = ids else { return Sym::zero(Type::U64) };
    axis.check_below(Sym::bits(Scalar::U64, 3), None);
    [0, 1].into_iter().rfold(ids[2], |later, k| axis.eq(k as u64).select(ids[k], later))
}

/// The thread's number in its group and the threads in its subgroup, both `u32`.
pub(crate) fn thread_and_width(name: &str) -> [Sym; 2] {
    let found = in_kernel(name, |group| {
        group.needs.knows_group = true;
        (group.thread, group.threads)
    });
    let (thread, threads) = found.unwrap_or_else(|| (Sym::zero(Type::U32), 1));
    [thread, thread.like(SUBGROUP.min(1 << threads.trailing_zeros()) as f64)]
}

pub(crate) fn shared(ty: Type, len: Sym) -> Handle {
    super::arrays::check_zero_is_value(ty);
    let known = in_kernel("shared", |_| ()).and_then(|()| known(len, "the length of a shared array"));
    let (len, varies) = known.unwrap_or((0, false));
    // A failed check reads element 0, and the memory is cleared 16 bytes at a time.
    let bytes = len.max(1).saturating_mul(ty.size()).checked_next_multiple_of(16).unwrap_or(usize::MAX);
    in_kernel("shared", |Group { needs, .. }| {
        let fixed: usize = needs.shared.iter().filter(|array| array.is_fixed).map(|array| array.bytes).sum();
        needs.shared.push(SharedBytes { bytes, is_fixed: !varies && bytes <= FIXED_BYTES - fixed });
        needs.knows_group = true;
    });
    Handle::line(ty, if varies { argument(len) } else { Sym::bits(Scalar::U64, len as u64) })
}

pub(crate) fn barrier() {
    in_kernel("barrier", |group| group.needs.barriers = true);
    with(|tracer| {
        let site = tracer.site(Cause::Panic(RACE));
        tracer.builder.push(Stmt::Barrier(site));
    });
}

/// `value` as it is in the lane that `pick` gives for this one, or in this one if there is no such lane.
pub(crate) fn shuffle(name: &str, value: Sym, operand: Sym, pick: fn(Sym, Sym) -> Sym) -> Sym {
    in_kernel(name, |group| group.needs.shuffles = true);
    let [thread, width] = thread_and_width(name);
    let lane = thread % width;
    // Any operand of the width or more picks no lane, so none need be wide enough to wrap around to one.
    let picked = pick(lane, operand.binary(Binary::Min, SUBGROUP as u64).cast(Scalar::U32));
    let from = picked.lt(width).select(thread - lane + picked, thread);
    let site = with(|tracer| tracer.site(Cause::Panic(RACE)));
    by_words(value, &|word| Sym::define(Type::U32, Op::Shuffle { word: word.0, from: from.0, site }))
}

/// Takes a value apart into `u32`s, and puts together what `each` gives for them.
fn by_words(value: Sym, each: &dyn Fn(Sym) -> Sym) -> Sym {
    let ty = value.ty();
    match ty.kind() {
        Kind::Scalar(Scalar::Bool) => each(value.cast(Scalar::U32)).ne(0),
        Kind::Scalar(scalar) => {
            let bits = value.unsigned();
            let half = |shift: u64| each((bits >> shift).cast(Scalar::U32)).cast(bits.scalar()) << shift;
            if scalar.size() == 8 { half(0) | half(32) } else { half(0) }.bitcast(scalar)
        }
        _ => Sym::make(ty, (0..ty.part_count()).map(|k| by_words(value.part(k), each))),
    }
}
