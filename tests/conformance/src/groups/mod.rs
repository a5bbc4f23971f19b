//! The cases, one file to a topic.

/// A list of cases. `name<A, B>` is a generic case for each type, and `alone name` one that must have
/// the device to itself.
macro_rules! cases {
    ($($($word:ident)+ $(<$($ty:ty),+>)?;)*) => {
        #[allow(clippy::vec_init_then_push)]
        pub fn cases() -> Vec<crate::Case> {
            let mut all = Vec::new();
            $(cases!(@add all $($word)+ $(: $($ty),+)?);)*
            all
        }
    };
    (@add $all:ident alone $name:ident) => {
        $all.push(crate::groups::case(module_path!(), stringify!($name), $name, true))
    };
    (@add $all:ident $name:ident) => {
        $all.push(crate::groups::case(module_path!(), stringify!($name), $name, false))
    };
    (@add $all:ident $name:ident: $($ty:ty),+) => {
        $($all.push(crate::groups::case(module_path!(), concat!(stringify!($name), "<", stringify!($ty), ">"), $name::<$ty>, false));)+
    };
}

fn case(module: &str, name: &str, run: fn(&gpuarray::Device) -> crate::Check, alone: bool) -> crate::Case {
    let group = module.split_once("groups::").map_or(module, |(_, group)| group);
    crate::Case { name: format!("{group}::{name}"), run, alone }
}

mod accuracy;
mod axes;
mod axis_shapes;
mod bounds;
mod broadcasting;
mod buffers;
mod casts;
mod chains;
mod complex;
mod constructors;
mod control_flow;
mod counting;
mod device_functions;
mod device_indices;
mod exchange;
mod explain;
mod faults;
mod filters;
mod fixed_counts;
mod floats;
mod fourier;
mod function_values;
mod fusion;
mod gathers;
mod generics;
mod gradients;
mod graphs;
mod growth;
mod huge;
mod integers;
mod iterators;
mod kernel_faults;
mod kernel_sharing;
mod kernels;
mod language;
mod layouts;
mod limits;
mod linalg;
mod live_readers;
mod loop_errors;
mod loop_plans;
mod loops;
mod matmul;
mod memory;
mod names;
mod normalising;
mod pending;
mod printing;
mod profiles;
mod programs;
mod quantiles;
mod random;
mod random_loops;
mod reductions;
mod reinterpret;
mod running_totals;
mod safety;
mod scans;
mod scatters;
mod searches;
mod segments;
mod selection;
mod shapes;
mod sizes;
mod slice_writes;
mod sorts;
mod source_kernels;
mod sparse;
mod statistics;
mod stencils;
mod streams;
mod sum_types;
mod tilings;
mod traits;
mod transfers;
mod vectors;
mod views;
mod weights;
mod writes;

pub fn all() -> Vec<crate::Case> {
    let groups = [
        sizes::cases,
        transfers::cases,
        constructors::cases,
        buffers::cases,
        exchange::cases,
        integers::cases,
        floats::cases,
        accuracy::cases,
        casts::cases,
        complex::cases,
        language::cases,
        control_flow::cases,
        fixed_counts::cases,
        device_functions::cases,
        sum_types::cases,
        iterators::cases,
        function_values::cases,
        traits::cases,
        vectors::cases,
        names::cases,
        broadcasting::cases,
        writes::cases,
        reductions::cases,
        views::cases,
        gathers::cases,
        shapes::cases,
        reinterpret::cases,
        layouts::cases,
        slice_writes::cases,
        tilings::cases,
        axes::cases,
        statistics::cases,
        axis_shapes::cases,
        normalising::cases,
        scans::cases,
        segments::cases,
        running_totals::cases,
        sorts::cases,
        searches::cases,
        quantiles::cases,
        selection::cases,
        counting::cases,
        weights::cases,
        scatters::cases,
        matmul::cases,
        sparse::cases,
        linalg::cases,
        gradients::cases,
        fourier::cases,
        huge::cases,
        generics::cases,
        random::cases,
        chains::cases,
        faults::cases,
        bounds::cases,
        kernels::cases,
        kernel_sharing::cases,
        kernel_faults::cases,
        source_kernels::cases,
        programs::cases,
        limits::cases,
        growth::cases,
        fusion::cases,
        graphs::cases,
        stencils::cases,
        filters::cases,
        live_readers::cases,
        device_indices::cases,
        loops::cases,
        loop_errors::cases,
        loop_plans::cases,
        random_loops::cases,
        explain::cases,
        printing::cases,
        profiles::cases,
        safety::cases,
        streams::cases,
        pending::cases,
        memory::cases,
    ];
    groups.iter().flat_map(|cases| cases()).collect()
}

/// What nearly every case needs.
mod prelude {
    pub use gpuarray::prelude::*;

    pub(crate) use crate::compare::*;
    pub(crate) use crate::oracle::*;
    pub use crate::samples::*;
}
