use std::panic::Location;
use std::sync::Arc;

use super::*;
use crate::device::Abilities;
use crate::graph::{Node, Reduction};
use crate::layout::Shape;
use crate::step::{ReduceKind, Term};
use crate::trace::Closure;

fn index(lengths: &[usize]) -> Arc<Node> {
    Node::flat_index(Shape::of(lengths))
}

fn plus() -> Closure {
    Closure::builtin::<Plan>("plus", &[Type::U64; 2], Location::caller(), |args| args[0] + args[1]).unwrap()
}

fn add(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    Node::map(plus(), [a.clone(), b.clone()], Location::caller()).unwrap()
}

/// The sum of all of `input`, or along an axis that is kept.
fn sum(input: &Arc<Node>, axis: Option<usize>) -> Arc<Node> {
    let reduction = Reduction { axis, combine: plus(), kind: ReduceKind::Commutes, init: None, finish: None };
    let shape = axis.map_or(Shape::default(), |axis| input.shape.with(axis, 1));
    Node::reduce(input.clone(), reduction, (shape, Type::U64), Location::caller())
}

fn statement(roots: &[&Arc<Node>]) -> Statement {
    let mut statement = Statement::default();
    roots.iter().for_each(|root| statement.add_root(root, None));
    statement.finish();
    statement
}

fn plan(roots: &[&Arc<Node>]) -> Plan {
    let Statement { outline, dimensions, .. } = &statement(roots);
    Schedule::new(outline, Abilities::GPU.costs).lay_out(outline, dimensions)
}

/// Each pass's shape, how many of its axes are folded, and its stages.
fn passes(root: &Arc<Node>) -> Vec<(Vec<usize>, usize, usize)> {
    let plan = plan(&[root]);
    plan.steps
        .iter()
        .flat_map(Step::passes)
        .map(|pass| (pass.shape.to_vec(), pass.folded, pass.kernel.stages()))
        .collect()
}

fn calls(plan: &Plan) -> usize {
    let terms = plan.steps.iter().flat_map(Step::passes).flat_map(|pass| &pass.kernel.terms);
    terms.filter(|(term, _)| matches!(term, Term::Call(..))).count()
}

#[test]
fn a_chain_of_maps_is_one_pass_over_one_axis() {
    let x = index(&[4, 5]);
    assert_eq!(passes(&add(&add(&x, &x), &index(&[4, 5]))), [(vec![20], 0, 0)]);
}

#[test]
fn the_kernel_does_not_depend_on_sizes() {
    let kernel =
        |rows, columns| plan(&[&add(&index(&[rows, 1]), &index(&[columns]))]).steps[0].passes()[0].kernel.clone();
    assert_eq!(kernel(3, 4), kernel(1000, 77));
}

#[test]
fn slices_that_move_have_one_outline() {
    let table = add(&index(&[1000, 1]), &index(&[500]));
    let row = |k, len| statement(&[&Node::stretch(&Node::stretch(&table, 0, k, 1, 1), 1, 0, 1, len)]);
    let (first, second) = (row(100, 390), row(777, 400));
    assert!(first.outline == second.outline && first.dimensions != second.dimensions);
}

#[test]
fn reductions_over_one_shape_share_a_pass() {
    let x = index(&[100]);
    let plan = plan(&[&sum(&x, None), &sum(&add(&x, &x), None), &sum(&index(&[7]), None)]);
    assert_eq!(plan.steps.iter().map(|step| step.passes()[0].outputs.len()).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn a_reduction_runs_before_the_one_that_uses_it() {
    let x = index(&[100]);
    let first = sum(&x, None);
    let plan = plan(&[&sum(&add(&x, &first), None), &first]);
    assert_eq!((plan.steps.len(), plan.steps[0].passes()[0].outputs[0].buffer), (2, plan.results[1]));
}

#[test]
fn a_reshape_that_strides_cannot_express_is_undone_or_computed() {
    let reshaped = Node::reshape(&add(&index(&[4, 1]), &index(&[6])), Shape::of(&[3, 8]), Location::caller()).unwrap();
    assert_eq!(passes(&reshaped), [(vec![4, 6], 0, 0)]);
    assert_eq!(passes(&Node::stretch(&reshaped, 1, 1, 1, 7)), [(vec![3, 7], 0, 0)]);
}

#[test]
fn a_reduced_axis_goes_last_and_the_others_merge() {
    assert_eq!(passes(&sum(&index(&[50, 6, 7]), Some(0))), [(vec![42, 50], 1, 1)]);
}

#[test]
fn a_short_inner_reduction_is_unrolled() {
    assert_eq!(passes(&sum(&sum(&index(&[9, 40, 12]), Some(2)), Some(1))), [(vec![9, 40], 1, 1)]);
}

#[test]
fn reductions_that_are_broadcast_back_along_a_row_share_its_pass() {
    let normalised = |lengths: &[usize]| {
        let shifted = add(&index(lengths), &sum(&index(lengths), Some(1)));
        passes(&add(&shifted, &sum(&shifted, Some(1))))
    };
    assert_eq!(normalised(&[9, 500]), [(vec![9, 500], 1, 2)]);
    assert_eq!(normalised(&[9, 1 << 20]).len(), 3);
}

#[test]
fn a_node_that_many_kernels_share_is_stored() {
    let shared = add(&index(&[2]), &index(&[2]));
    let chain = (0..10_000).fold(index(&[2]), |chain, _| add(&chain, &shared));
    assert_eq!(calls(&plan(&[&chain])), 10_001);
}

#[test]
fn an_empty_result_needs_no_step() {
    assert!(plan(&[&add(&index(&[0, 3]), &index(&[3]))]).steps.is_empty());
}

#[test]
fn a_very_long_chain_repeats_a_few_kernels_and_frees_as_it_goes() {
    let one = index(&[2]);
    let plan = plan(&[&(0..100_000).fold(one.clone(), |chain, _| add(&chain, &one))]);
    let kernels: std::collections::HashSet<_> = plan.steps.iter().map(|step| &step.passes()[0].kernel).collect();
    assert!(kernels.len() <= 3 && kernels.iter().all(|kernel| kernel.instructions() <= 800));
    assert!(plan.frees.iter().map(|&(after, _)| after).eq(1..plan.steps.len()));
}
