//! glam's types as elements, held to glam itself.

#![allow(clippy::eq_op, reason = "these forms are under test")]

use std::fmt::Debug;

use gpuarray::glam::*;

use super::prelude::*;

cases! {
    vectors_come_back_as_they_went;
    operators_are_glams;
    integer_vectors_have_their_methods;
    float_vectors_have_their_methods;
    matrices_have_their_methods;
    quaternions_have_their_methods;
    whole_arrays_of_vectors_have_operators;
    a_method_that_glam_lacks_is_refused;
}

/// Pairs of vectors that are neither parallel nor zero, with items up to 2.5.
fn pairs() -> Vec<(Vec3, Vec3)> {
    let item = |k: usize| ((k * 37 + k * k * 11) % 21) as f32 * 0.25 - 2.5;
    let vector = |k: usize| Vec3::new(item(k), item(k + 1), item(k + 2));
    (0..60).map(|k| (vector(k), vector(3 * k + 7))).filter(|(a, b)| a.cross(*b).length() > 0.5).collect()
}

/// The numbers in a value's `Debug` text, and the rest of it.
fn numbers_in(value: impl Debug) -> (Vec<f64>, String) {
    let text = format!("{value:?}");
    let words = text.split(|c: char| " ,()[]{}".contains(c));
    (
        words.clone().filter_map(|word| word.parse().ok()).collect(),
        words.filter(|word| word.parse::<f64>().is_err()).collect(),
    )
}

/// As `agrees!` on [`pairs`], but within rounding.
macro_rules! is_near {
    ($dev:expr, $closure:expr) => {{
        let found = broadcast!($closure, vector($dev, &pairs())?).to_vec()?;
        pairs().into_iter().zip(found).try_for_each(|(pair, found)| {
            let expected = [pair].map($closure)[0];
            let ((ours, our_text), (theirs, their_text)) = (numbers_in(found), numbers_in(expected));
            let is_near = ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() <= 2e-5 * b.abs().max(1.0));
            ensure(is_near && our_text == their_text, || format!("for {pair:?} found {found:?}, expected {expected:?}"))
        })
    }};
}

#[derive(Clone, Copy, Debug, Element)]
struct Body {
    mass: u8,
    position: Vec3A,
    turn: Quat,
    mask: BVec4A,
    frame: Mat3A,
}

fn vectors_come_back_as_they_went(dev: &Device) -> Check {
    let body = |(a, b): (Vec3, Vec3)| Body {
        mass: 3,
        position: a.into(),
        turn: Quat::from_scaled_axis(b),
        mask: BVec4A::new(true, a.x > 0.0, false, true),
        frame: Mat3A::from_diagonal(b),
    };
    agrees!(dev, Vec::from_iter(pairs().into_iter().map(body)), |body| (
        body,
        body.position.y,
        body.turn.w,
        body.frame.z_axis.z
    ))?;
    holds(&vector(dev, &[Vec2::new(1.0, 2.0)])?.reinterpret::<f32>(), [1.0, 2.0])?;
    same((Vec3::signature().size, Vec3A::signature().size, &*Mat2::signature().fields[1].name), (12, 12, "y_axis"))
}

fn operators_are_glams(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let gravity = Vec3::NEG_Z;
    agrees!(dev, pairs(), |(a, b)| {
        let (mut c, mut d) = (a, vec4(a.x, a.y, b.x, 1.0));
        c += gravity * 2.0;
        c[(b.x > 0.0) as usize] *= 3.0;
        d /= 2.0;
        d.w -= d[0];
        let Vec3 { x, .. } = Vec3 { y: 1.0, ..c };
        let cell = (a * 4.0).as_ivec3();
        let whole = [cell / 2, 7 - cell, -cell % 3, cell << 1, !cell & IVec3::new(1, 2, 3)];
        (
            [a + b, a * b, 0.5 * a - b / 4.0, -c, [a, b].iter().sum()],
            d,
            whole,
            x,
            a == c,
            <[f32; 3]>::from(a),
            Vec3::from((x, 1.0, 2.0)),
        )
    })?;
    fails_here(from_fn!(dev, [2], |[k]| IVec2::ONE / ivec2(1, k as i32)).to_vec(), &["divide by zero"])
}

fn integer_vectors_have_their_methods(dev: &Device) -> Check {
    agrees!(dev, pairs(), |(a, b)| {
        let (a, b) = ((a * 4.0).as_ivec3(), (b * 4.0).as_ivec3());
        let vectors = [
            a.cross(b),
            a.abs(),
            a.signum(),
            a.min(b),
            a.clamp(IVec3::ZERO, IVec3::splat(3)),
            a.rem_euclid(IVec3::splat(4)),
        ];
        let numbers = [a.dot(b), a.length_squared(), a.distance_squared(b), a.max_element(), a.element_product()];
        let flat = a.truncate();
        let chosen = IVec3::select(a.cmplt(b), a, b.with_y(9));
        (
            vectors,
            numbers,
            chosen,
            flat.perp().rotate(flat).extend(1).as_u8vec3(),
            [a.cmpge(b).any(), (a.cmpne(b) & !a.cmpgt(b)).all()],
        )
    })
}

fn float_vectors_have_their_methods(dev: &Device) -> Check {
    is_near!(dev, |(a, b)| {
        let n = b.normalize();
        let directions = [
            a.cross(b),
            a.reflect(n),
            a.normalize().refract(n, 1.2),
            a.project_onto(b),
            a.reject_from(b),
            a.lerp(b, 0.3),
        ];
        let lengths = [
            a.clamp_length(2.0, 3.0),
            a.clamp_length_max(2.0),
            a.clamp_length_min(2.0),
            (a - a).normalize_or_zero(),
            a.midpoint(b),
        ];
        let each = [
            a.round(),
            a.floor(),
            a.fract(),
            a.fract_gl(),
            a.exp(),
            a.abs().powf(1.5),
            a.mul_add(a, b),
            a.copysign(b),
            a.map(|x| x * x),
        ];
        let numbers =
            [a.length(), a.length_recip(), a.distance(b), a.angle_between(b), a.min_element(), a.element_sum()];
        let tests =
            [n.is_normalized(), a.is_normalized(), a.abs_diff_eq(b, 2.0), a.recip().is_finite(), (a / a).is_nan()];
        let flat = (Vec2::from_angle(a.x).to_angle(), a.truncate().perp_dot(b.truncate()));
        (
            directions,
            lengths,
            each,
            numbers,
            tests,
            flat,
            (a * a.x).try_normalize(),
            a.extend(0.5).round(),
            Vec3A::from(a).dot(b.into()),
        )
    })
}

fn matrices_have_their_methods(dev: &Device) -> Check {
    is_near!(dev, |(a, b)| {
        let (m, flat) =
            (Mat3::from_cols(a, b, a.cross(b)), Mat2::from_angle(a.x) * Mat2::from_diagonal(vec2(2.0, 3.0)));
        let turns = Mat3::from_rotation_x(a.x) * Mat3::from_rotation_y(a.y) * Mat3::from_rotation_z(a.z);
        let affine = Mat4::from_translation(a)
            * Mat4::from_axis_angle(b.normalize(), a.y)
            * Mat4::from_scale(vec3(1.0, 2.0, 0.5));
        let plane = Mat3::from_translation(a.truncate()) * Mat3::from_angle(b.x);
        let vectors = [
            m * b,
            m.col(1),
            m.row(2),
            affine.transform_point3(b),
            affine.transform_vector3(b),
            (affine * 2.0).project_point3(b),
        ];
        let matrices = [m.inverse(), m.transpose() - 2.0 * m, turns, Mat3::from_quat(Quat::from_scaled_axis(a))];
        let numbers = [m.determinant(), flat.determinant(), affine.determinant(), flat.y_axis.x];
        (
            vectors,
            matrices,
            numbers,
            affine.inverse(),
            flat.inverse().to_cols_array(),
            plane.transform_point2(b.truncate()),
        )
    })
}

fn quaternions_have_their_methods(dev: &Device) -> Check {
    is_near!(dev, |(a, b)| {
        let (p, mut q) = (Quat::from_axis_angle(a.normalize(), b.x), Quat::from_scaled_axis(b));
        q *= Quat::from_rotation_y(a.x);
        let turns = [p * q, p.inverse(), (p + q * 0.25).normalize(), p.lerp(q, 0.3), p.slerp(-q, 0.3), p.slerp(p, 0.5)];
        (
            turns,
            p * a,
            q.xyz(),
            p.dot(q),
            Quat::from_xyzw(a.x, a.y, a.z, 1.0).length(),
            Quat::from_scaled_axis(a - a).to_array(),
        )
    })
}

fn whole_arrays_of_vectors_have_operators(dev: &Device) -> Check {
    needs(dev.info().has_f64, "f64")?;
    let (x, v) = (vector(dev, &[DVec2::X, DVec2::ONE])?, vector(dev, &[DVec2::Y, DVec2::NEG_X])?);
    holds(&(&x + &v * 0.5 - DVec2::ONE), [dvec2(0.0, -0.5), dvec2(-0.5, 0.0)])?;
    same(x.reduce(DVec2::ZERO, func!(|a, b| a + b)).get()?, dvec2(2.0, 1.0))
}

fn a_method_that_glam_lacks_is_refused(dev: &Device) -> Check {
    trait Planar {
        fn cross(self, other: Self) -> Self;
    }
    impl Planar for Vec2 {
        fn cross(self, other: Vec2) -> Vec2 {
            other - self
        }
    }
    same(Vec2::X.cross(Vec2::X), Vec2::ZERO)?;
    fails_here(broadcast!(|v| v.cross(v), vector(dev, &[Vec2::X])?).to_vec(), &["`cross`", "cannot run"])
}
