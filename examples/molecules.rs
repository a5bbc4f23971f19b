//! Molecular dynamics in a periodic box, with a cell list. The simulation is generic over its pair potential, whose gradient
//! gives the forces.
//!
//! `cargo run --release --features glam --example molecules [SIDE]` melts a cube of `SIDE`^3 atoms, 9^3 by default.

#[path = "support/exit.rs"]
mod exit;

use std::process::ExitCode;

use gpuarray::Result;
use gpuarray::glam::{IVec3, Vec3, ivec3, vec3};
use gpuarray::prelude::*;

const DT: f32 = 0.004;
const SPACING: f32 = 1.1;
/// The most atoms in a cell. One more is an index out of bounds.
const CAPACITY: usize = 96;

#[device]
trait Potential: Element {
    const CUTOFF: f32;

    /// The energy at a squared distance.
    fn at(self, squared: f32) -> f32;

    /// The energy of a pair that is within the cutoff, shifted to end at zero.
    fn pair(self, offset: Vec3) -> Option<f32> {
        let (squared, edge) = (offset.length_squared(), Self::CUTOFF * Self::CUTOFF);
        (squared < edge).then(|| self.at(squared) - self.at(edge))
    }
}

#[derive(Clone, Copy, Element)]
struct LennardJones;

#[device]
impl Potential for LennardJones {
    const CUTOFF: f32 = 2.5;

    fn at(self, squared: f32) -> f32 {
        let sixth = squared.recip().powi(3);
        4.0 * sixth * (sixth - 1.0)
    }
}

#[derive(Clone, Copy, Element)]
struct SoftSpheres {
    stiffness: f32,
}

#[device]
impl Potential for SoftSpheres {
    const CUTOFF: f32 = 1.3;

    fn at(self, squared: f32) -> f32 {
        let overlap = Self::CUTOFF - squared.sqrt();
        0.5 * self.stiffness * overlap * overlap
    }
}

#[derive(Clone, Copy, Debug, Element)]
struct Atom {
    position: Vec3,
    velocity: Vec3,
}

/// A periodic cube, cut into cells that are no narrower than the cutoff.
#[derive(Clone, Copy, Element)]
struct Grid {
    width: f32,
    cells: i32,
}

#[device]
impl Grid {
    fn cell_of(self, position: Vec3) -> IVec3 {
        (position * (self.cells as f32 / self.width)).floor().as_ivec3()
    }

    fn number(self, cell: IVec3) -> usize {
        cell.rem_euclid(IVec3::splat(self.cells)).dot(ivec3(1, self.cells, self.cells * self.cells)) as usize
    }

    fn nearest_image(self, offset: Vec3) -> Vec3 {
        offset - (offset / self.width).round() * self.width
    }
}

/// The potential energy, and the force on each atom.
fn interactions<P: Potential>(
    potential: P,
    width: f32,
    atoms: &GpuArray<Atom, 1>,
) -> Result<(Expr<f32, 0>, Expr<Vec3, 1>)> {
    let (dev, grid) = (atoms.context(), Grid { width, cells: (width / P::CUTOFF) as i32 });
    let cells = grid.cells.pow(3) as usize;
    let mut counts = GpuArray::<u32, 1>::zeros(dev, [cells])?;
    let mut members = GpuArray::<u32, 2>::zeros(dev, [cells, CAPACITY])?;
    mapidx!(
        atoms.shape(),
        |[i], counts, members| {
            let cell = grid.number(grid.cell_of(atoms[i].position));
            members[[cell, counts.atomic_add([cell], 1) as usize]] = i as u32;
        },
        &mut counts,
        &mut members
    )?;
    let (energy, slopes) = gpuarray::grad(atoms.map(func!(|atom| atom.position)), |positions| {
        let each = from_fn!(dev, atoms.shape(), |[i]| {
            let (here, mut sum) = (positions[i], 0.0);
            for cell in (0..27).map(|k| grid.number(grid.cell_of(here) + ivec3(k % 3, k / 3 % 3, k / 9) - 1)) {
                for j in (0..counts[cell] as usize).map(|k| members[[cell, k]] as usize).filter(|&j| j < i) {
                    sum += potential.pair(grid.nearest_image(here - positions[j])).unwrap_or(0.0);
                }
            }
            sum
        });
        Ok(each.sum())
    })?;
    Ok((energy, slopes.map(func!(|slope| -slope))))
}

/// One leapfrog step: half a drift, a kick, and half a drift.
fn step<P: Potential>(potential: P, width: f32, atoms: &mut GpuArray<Atom, 1>) -> Result<()> {
    let drifted = func!(|atom: Atom| Atom { position: atom.position + atom.velocity * (0.5 * DT), ..atom });
    let midway = atoms.map(drifted.clone()).eval()?;
    let (_, forces) = interactions(potential, width, &midway)?;
    atoms.assign(broadcast!(
        |atom, force| drifted.call(Atom { velocity: atom.velocity + force * DT, ..atom }),
        &midway,
        forces
    ))
}

/// The mean over the atoms.
fn energy<P: Potential>(potential: P, width: f32, atoms: &GpuArray<Atom, 1>) -> Result<f32> {
    let kinetic = atoms.map(func!(|atom| 0.5 * atom.velocity.length_squared())).sum();
    ((kinetic + interactions(potential, width, atoms)?.0) / atoms.len() as f32).get()
}

/// A cubic lattice whose atoms move every which way.
fn lattice(dev: &Device, side: usize) -> Result<GpuArray<Atom, 1>> {
    from_fn!(dev, [side.pow(3)], |[i]| Atom {
        position: vec3((i % side) as f32, (i / side % side) as f32, (i / side / side) as f32) * SPACING,
        velocity: (vec3(1.0, 2.3, 3.7) * (i % 1009) as f32).map(f32::sin) * 1.5,
    })
    .eval()
}

fn simulate<P: Potential>(dev: &Device, name: &str, potential: P, side: usize) -> Result<()> {
    let (mut atoms, width) = (lattice(dev, side)?, side as f32 * SPACING);
    let before = energy(potential, width, &atoms)?;
    gpuarray::iterate(200, &mut atoms, |_, atoms| step(potential, width, atoms))?;
    println!("{name}: energy per atom {before:.4}, and {:.4} after 200 steps", energy(potential, width, &atoms)?);
    Ok(())
}

fn run(side: usize) -> Result<()> {
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    simulate(&dev, "Lennard-Jones", LennardJones, side)?;
    simulate(&dev, "soft spheres", SoftSpheres { stiffness: 50.0 }, side)
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let side = args.first().map_or(Some(9), |arg| arg.to_str()?.parse().ok());
    // With under three cells across, one would be its own neighbour.
    let (Some(side @ 7..=400), 0..=1) = (side, args.len()) else {
        eprintln!("usage: molecules [SIDE]\nSIDE, the atoms along an edge, is from 7 to 400, and 9 by default.");
        return ExitCode::from(2);
    };
    exit::with(run(side))
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn the_cell_list_finds_every_pair_and_energy_is_kept() -> Result<()> {
        let (mut atoms, width) = (lattice(&gpuarray::open_device("cpu")?, 7)?, 7.0 * SPACING);
        let before = energy(LennardJones, width, &atoms)?;
        gpuarray::iterate(40, &mut atoms, |_, atoms| step(LennardJones, width, atoms))?;
        assert!((energy(LennardJones, width, &atoms)? - before).abs() < 5e-3);

        let (all, grid) = (atoms.to_vec()?, Grid { width, cells: 1 });
        let force = |offset: Vec3| {
            let (squared, sixth) = (offset.length_squared(), offset.length_squared().powi(-3));
            LennardJones.pair(offset).map(|_| offset * 24.0 * sixth * (2.0 * sixth - 1.0) / squared)
        };
        for (i, found) in interactions(LennardJones, width, &atoms)?.1.to_vec()?.into_iter().enumerate() {
            let offsets =
                (0..all.len()).filter(|&j| j != i).map(|j| grid.nearest_image(all[i].position - all[j].position));
            let expected: Vec3 = offsets.filter_map(force).sum();
            assert!(found.abs_diff_eq(expected, 1e-3), "atom {i} feels {found}, not {expected}");
        }
        Ok(())
    }
}
