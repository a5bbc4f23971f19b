//! The functions that only a kernel can call. Each has a twin that traces it, as `#[device]` would give it.

use super::Shared;
use crate::element::{Element, Scalar};
use crate::trace::group::{self, Id};
use crate::trace::{Handle, twin};

macro_rules! intrinsics {
    ($($(#[$doc:meta])* fn $name:ident $(<$element:ident>)? ($($param:ident: $ty:ty),*) -> $result:ty $body:block)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        ///
        /// If it is called on the host, and not in a [`#[kernel]`](macro@super::kernel).
        #[track_caller]
        #[allow(unused_variables, clippy::unused_unit, clippy::extra_unused_type_parameters)]
        pub fn $name $(<$element: Element>)? ($($param: $ty),*) -> $result {
            panic!("`{}` was called on the host, and works only in a `#[kernel]`", stringify!($name))
        }

        twin!(pub fn $name $(<$element: [Element]>)? ($($param: $ty),*) -> $result $body);
    )*};
}

intrinsics! {
    /// The thread's place in the whole launch along an axis: `group_id(axis) * group_size(axis) + local_id(axis)`.
    fn global_id(axis: usize) -> usize {
        group::id("global_id", Id::Global, axis)
    }

    /// The threads that run along an axis of the launch.
    fn global_size(axis: usize) -> usize {
        group::id("global_size", Id::GlobalSize, axis)
    }

    /// The thread's place in its group along an axis.
    fn local_id(axis: usize) -> usize {
        group::id("local_id", Id::Local, axis)
    }

    /// The threads of a group along an axis.
    fn group_size(axis: usize) -> usize {
        group::id("group_size", Id::GroupSize, axis)
    }

    /// The place of the thread's group along an axis.
    fn group_id(axis: usize) -> usize {
        group::id("group_id", Id::Group, axis)
    }

    /// The groups along an axis.
    fn group_count(axis: usize) -> usize {
        group::id("group_count", Id::GroupCount, axis)
    }

    /// The threads in a subgroup, which are the ones that can shuffle with each other.
    ///
    /// On every device it is 32 if that divides the size of the group, and otherwise the greatest power of two that
    /// does. A subgroup's threads are neighbours, counted along axis 0 first.
    fn subgroup_size() -> usize {
        group::thread_and_width("subgroup_size")[1].cast(Scalar::U64)
    }

    /// The number of the thread's subgroup within its group.
    fn subgroup_id() -> usize {
        let [thread, width] = group::thread_and_width("subgroup_id");
        (thread / width).cast(Scalar::U64)
    }

    /// The thread's place in its subgroup.
    fn lane_id() -> usize {
        let [thread, width] = group::thread_and_width("lane_id");
        (thread % width).cast(Scalar::U64)
    }

    /// An array of `len` elements that the threads of a group share. It is all zeros when the group starts.
    ///
    /// `len` must follow from constants, the kernel's arguments and [`group_size`](fn@group_size). In a loop, the call gives the same
    /// memory each time round. For two axes, share rows: `shared::<[f32; 33]>(32)`.
    fn shared<T>(len: usize) -> Shared<T> {
        group::shared(T::TYPE, len)
    }

    /// Waits for every thread of the group. After it, each sees what the others wrote before it.
    ///
    /// All the group's threads must come to it, so the kernel is refused if that depends on the thread.
    fn barrier() -> () {
        group::barrier();
        Handle::Unit
    }

    /// `value` as it is in the subgroup's thread whose [`lane_id`](fn@lane_id) is `lane`, or in this one if there is none.
    ///
    /// All the group's threads must come to a shuffle, as to a [`barrier`](fn@barrier).
    fn shuffle<T>(value: T, lane: usize) -> T {
        group::shuffle("shuffle", value, lane, |_, lane| lane)
    }

    /// [`shuffle`](fn@shuffle) from the lane `delta` above this one.
    fn shuffle_down<T>(value: T, delta: usize) -> T {
        group::shuffle("shuffle_down", value, delta, |lane, delta| lane + delta)
    }

    /// [`shuffle`](fn@shuffle) from the lane `delta` below this one.
    fn shuffle_up<T>(value: T, delta: usize) -> T {
        group::shuffle("shuffle_up", value, delta, |lane, delta| lane - delta)
    }

    /// [`shuffle`](fn@shuffle) from the lane `lane_id() ^ mask`.
    fn shuffle_xor<T>(value: T, mask: usize) -> T {
        group::shuffle("shuffle_xor", value, mask, |lane, mask| lane ^ mask)
    }
}
