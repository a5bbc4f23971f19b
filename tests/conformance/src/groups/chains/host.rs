//! Carries out a chain with `ndarray`.

use gpuarray::Number;
use ndarray::{ArrayD, Axis};

use super::{Along, Chain, Exact, Operator, Reduction, Start, Step, indices};
use crate::oracle::row_major;
use crate::samples::noise;

fn array<T>(shape: &[usize], elements: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, elements).expect("the shape holds the elements")
}

pub fn run<T: Exact>(chain: &Chain, own: Option<&ArrayD<T>>) -> ArrayD<T> {
    let start = match &chain.start {
        Start::Own => own.expect("only an operand starts from another value").clone(),
        Start::Fresh(shape, seed) => array(shape, noise(*seed, shape.iter().product())),
    };
    chain.steps.iter().fold(start, apply)
}

pub fn apply<T: Exact>(mut x: ArrayD<T>, step: &Step) -> ArrayD<T> {
    match step {
        Step::Slice(ranges, index) => {
            for (axis, range) in ranges.iter().enumerate().filter(|(k, _)| index.is_none_or(|(axis, _)| axis != *k)) {
                x.slice_axis_inplace(Axis(axis), *range);
            }
            let Some((axis, index)) = *index else { return x };
            let place = index.rem_euclid(x.shape()[axis] as isize);
            x.index_axis_move(Axis(axis), place as usize)
        }
        Step::SliceAxis(axis, range) => x.slice_axis_move(Axis(*axis), range.clone().into()),
        Step::Transpose => x.reversed_axes(),
        Step::Permute(order) => x.permuted_axes(&order[..]),
        Step::Reshape(shape) => array(shape, row_major(&x)),
        Step::InsertAxis(axis) => x.insert_axis(Axis(*axis)),
        Step::BroadcastTo(shape) => x.broadcast(&shape[..]).expect("it broadcasts").to_owned(),
        Step::Roll(axis, by) => {
            let split = (-by).rem_euclid(x.shape()[*axis].max(1) as isize) as usize;
            let (front, back) = x.view().split_at(Axis(*axis), split);
            ndarray::concatenate(Axis(*axis), &[back, front]).expect("the halves match")
        }
        Step::Take { axis, count } => {
            // `select` makes a view for each index, which is slow along a long axis.
            let (mut shape, all) = (x.shape().to_vec(), row_major(&x));
            let (len, run) = (shape[*axis], shape[axis + 1..].iter().product::<usize>());
            let (places, mut taken) = (indices(*count, len), Vec::new());
            for block in all.chunks((len * run).max(1)) {
                places.iter().for_each(|place| taken.extend_from_slice(&block[place * run..][..run]));
            }
            shape[*axis] = *count;
            array(&shape, taken)
        }
        Step::Concatenate(axis, parts) => {
            let parts: Vec<_> = parts.iter().map(|part| run(part, Some(&x))).collect();
            let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
            ndarray::concatenate(Axis(*axis), &views).expect("the parts match")
        }
        Step::Combine(operator, other) => {
            let other = run(other, Some(&x));
            x.zip_mut_with(&other, |a, b| {
                *a = match operator {
                    Operator::Add => a.wrapping_add(b),
                    Operator::Sub => a.wrapping_sub(b),
                    Operator::Mul => a.wrapping_mul(b),
                    Operator::Xor => *a ^ *b,
                }
            });
            x
        }
        Step::Reduce(reduction, Along::All) => array(&[], vec![reduce(*reduction, x.iter().copied())]),
        Step::Reduce(reduction, Along::Axis(axis)) => {
            x.map_axis(Axis(*axis), |lane| reduce(*reduction, lane.iter().copied()))
        }
        Step::Reduce(reduction, Along::Keep(axis)) => {
            apply(x, &Step::Reduce(*reduction, Along::Axis(*axis))).insert_axis(Axis(*axis))
        }
        Step::Eval => x,
        Step::Assign(ranges, source) => {
            let source = run(source, Some(&x));
            x.slice_each_axis_mut(|it| ranges[it.axis.0]).assign(&source);
            x
        }
    }
}

fn reduce<T: Exact>(reduction: Reduction, lane: impl Iterator<Item = T>) -> T {
    let one = T::one();
    match reduction {
        Reduction::Sum => lane.fold(T::zero(), |a, b| a.wrapping_add(&b)),
        Reduction::Max => lane.max().expect("the lane is not empty"),
        Reduction::Argmin => lane.enumerate().min_by_key(|(_, value)| *value).expect("the lane is not empty").0.cast(),
        Reduction::Dihedral => {
            lane.fold(one + one + one, |a, b| if a & one == one { a.wrapping_sub(&b) } else { a.wrapping_add(&b) })
        }
    }
}
