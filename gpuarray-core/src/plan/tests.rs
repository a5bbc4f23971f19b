use std::panic::Location;

use super::*;
use crate::graph::Reduction;
use crate::layout::Shape;
use crate::trace::Closure;

fn shape(lengths: &[usize]) -> Shape {
    lengths.iter().copied().collect()
}

fn index(lengths: &[usize]) -> Arc<Node> {
    Node::flat_index(shape(lengths))
}

fn plus() -> Closure {
    Closure::trace(&[Type::U64; 2], Location::caller(), |args| args[0] + args[1]).unwrap()
}

fn add(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    Node::map(plus(), [a.clone(), b.clone()], Location::caller()).unwrap()
}

fn sum(input: &Arc<Node>) -> Arc<Node> {
    let reduction =
        Reduction { input: input.clone(), axis: None, combine: plus(), commutes: true, init: None, finish: None };
    Node::new(Shape::default(), Type::U64, NodeKind::Reduce(Box::new(reduction)))
}

#[test]
fn a_chain_of_maps_is_one_step_over_one_axis() {
    let x = index(&[4, 5]);
    let plan = Plan::new(&[&add(&add(&x, &x), &index(&[4, 5]))]);
    assert_eq!((plan.steps.len(), &*plan.steps[0].shape, plan.steps[0].operands.len()), (1, &[20][..], 1));
}

#[test]
fn the_kernel_does_not_depend_on_sizes() {
    let kernel = |rows, columns| Plan::new(&[&add(&index(&[rows, 1]), &index(&[columns]))]).steps.remove(0).kernel;
    assert_eq!(kernel(3, 4), kernel(1000, 77));
}

#[test]
fn reductions_over_one_shape_share_a_pass() {
    let x = index(&[100]);
    let plan = Plan::new(&[&sum(&x), &sum(&add(&x, &x)), &sum(&index(&[7]))]);
    assert_eq!(plan.steps.iter().map(|step| step.outputs.len()).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn a_reduction_runs_before_the_one_that_uses_it() {
    let x = index(&[100]);
    let first = sum(&x);
    let plan = Plan::new(&[&sum(&add(&x, &first)), &first]);
    assert_eq!((plan.steps.len(), plan.steps[0].outputs[0]), (2, plan.results[1]));
}

#[test]
fn a_reshape_that_strides_cannot_express_stores_its_operand() {
    let table = add(&index(&[4, 1]), &index(&[6]));
    let steps = |to: &[usize]| Plan::new(&[&Node::reshape(&table, shape(to), Location::caller()).unwrap()]).steps.len();
    assert_eq!((steps(&[2, 2, 3, 2]), steps(&[3, 8])), (1, 2));
}

#[test]
fn an_empty_result_needs_no_step() {
    assert!(Plan::new(&[&add(&index(&[0, 3]), &index(&[3]))]).steps.is_empty());
}

#[test]
fn a_very_long_chain_is_planned_and_dropped_without_recursion() {
    let one = index(&[2]);
    let chain = (0..100_000).fold(one.clone(), |chain, _| add(&chain, &one));
    assert!(Plan::new(&[&chain]).steps.iter().all(|step| step.kernel.terms.len() <= MAX_WEIGHT));
}
