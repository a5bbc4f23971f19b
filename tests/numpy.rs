//! Files and printing, against NumPy itself. Its side is `support/numpy_peer.py`.

use std::fmt::Debug;
use std::fs;
use std::path::Path;
use std::process::Command;

use gpuarray::prelude::*;
use gpuarray::{NpzWriter, Result};
use tempfile::TempDir;

use gpuarray_tests::python::python;

gpuarray_tests::trials! {
    what_numpy_saves_loads;
    numpy_loads_what_is_saved;
    arrays_views_and_expressions_print_as_in_numpy;
    every_half_and_every_power_of_two_has_numpys_digits;
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// A folder to share with NumPy, which must be of at least that version.
fn with_numpy(least: [u32; 2]) -> (TempDir, Device) {
    let version = python(Command::new("python3").args(["-c", "import numpy; print(numpy.__version__)"]));
    let is_recent = |version: String| match version.split('.').map_while(|part| part.parse::<u32>().ok()).ge(least) {
        true => Ok(()),
        false => Err(format!("this needs version {}.{}, not {version}", least[0], least[1])),
    };
    gpuarray_tests::optional::need("numpy", version.and_then(is_recent));
    (tempfile::tempdir().unwrap(), Device::new(gpuarray_cpu::Cpu::default()))
}

/// The first version to write format 3.
const FOR_FILES: [u32; 2] = [1, 17];
/// Earlier versions turn to scientific notation at the same magnitude for every float type.
const FOR_PRINTING: [u32; 2] = [2, 3];

fn peer(command: &str, folder: &Path) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("support/numpy_peer.py");
    python(Command::new("python3").arg(script).arg(command).arg(folder)).unwrap_or_else(|error| panic!("{error}"))
}

/// Calls `$each` with NumPy's name for each number type, and with the peer's `counted` array of it.
macro_rules! for_numbers {
    ($each:expr) => {
        for_numbers!($each; "bool": |k| k % 3 == 0, "int8": |k| k as i8, "int16": i16::from, "int32": i32::from,
            "int64": i64::from, "uint8": |k| k, "uint16": u16::from, "uint32": u32::from, "uint64": u64::from,
            "float16": f16::from, "float32": f32::from, "float64": f64::from,
            "complex64": |k| Complex::new(k as f32, -(k as f32)), "complex128": |k| Complex::new(k as f64, -(k as f64)))
    };
    ($each:expr; $($name:literal: $value:expr),+) => {
        $($each($name, &(0..24u8).map($value).collect::<Vec<_>>())?;)+
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    id: u8,
    place: [f64; 2],
    größe: (i16, bool),
    質量: Complex<f32>,
}

fn particles() -> [Particle; 6] {
    [0, 1, 2, 3, 4, 5].map(|id: u8| Particle {
        id,
        place: [f64::from(id) / 2.0, -f64::from(id)],
        größe: (-300 * i16::from(id), id % 2 == 1),
        質量: Complex::new(id.into(), 2.0),
    })
}

fn loads_every_variant<T: Element + PartialEq + Debug, const N: usize>(
    (dev, folder): (&Device, &Path),
    name: &str,
    shape: [usize; N],
    values: &[T],
) -> Result<()> {
    for name in ["little C", "little F", "big C", "big F"].map(|variant| format!("{name} {variant}")) {
        for array in [
            GpuArray::<T, N>::load_npy(dev, folder.join(format!("{name}.npy")))?,
            GpuArray::load_npz(dev, folder.join("stored.npz"), &name)?,
            GpuArray::load_npz(dev, folder.join("compressed.npz"), &name)?,
        ] {
            assert_eq!((array.shape(), &array.to_vec()?[..]), (shape, values), "{name}");
        }
    }
    Ok(())
}

fn what_numpy_saves_loads() -> Result<()> {
    let (folder, dev) = with_numpy(FOR_FILES);
    let place = (&dev, folder.path());
    peer("write", folder.path());
    for_numbers!(|name, values| loads_every_variant(place, name, [2, 3, 4], values));
    loads_every_variant(place, "packed", [2, 3], &particles())?;
    loads_every_variant(place, "aligned", [2, 3], &particles())
}

struct Saver<'a> {
    dev: &'a Device,
    folder: &'a Path,
    archives: [NpzWriter; 2],
}

impl Saver<'_> {
    fn save<T: Element, const N: usize>(&mut self, name: &str, shape: [usize; N], values: &[T]) -> Result<()> {
        let array = GpuArray::from_slice(self.dev, shape, values)?;
        array.save_npy(self.folder.join(format!("{name}.npy")))?;
        self.archives.iter_mut().try_for_each(|archive| archive.add(name, &array))
    }
}

fn numpy_loads_what_is_saved() -> Result<()> {
    let (folder, dev) = with_numpy(FOR_FILES);
    let folder = folder.path();
    let archives =
        [NpzWriter::create(folder.join("stored.npz"))?, NpzWriter::create_compressed(folder.join("compressed.npz"))?];
    let mut saver = Saver { dev: &dev, folder, archives };
    for_numbers!(|name, values| saver.save(name, [2, 3, 4], values));
    saver.save("größe 配列", [2, 3], &particles())?;
    saver.save("scalar", [], &[2.5f32])?;
    saver.save("empty", [0, 3], &[0i16; 0])?;
    saver.save("triples", [2], &[[0f32, 1.0, 2.0], [3.0, 4.0, 5.0]])?;
    saver.save("bf16", [1], &[bf16::from_f32(1.5)])?;
    saver.save("complex halves", [1], &[Complex::new(f16::ONE, f16::from_f32(-2.0))])?;
    saver.archives.into_iter().try_for_each(NpzWriter::finish)?;
    assert_eq!(peer("check", folder), "20");
    Ok(())
}

/// Compares the peer's arrays of one type and rank, and gives how many there were.
fn prints_at_rank<T: Element + Debug, const N: usize>(dev: &Device, folder: &Path, name: &str) -> Result<usize> {
    let paths = (0..).map(|number| folder.join(format!("{name} {N} {number}.npy")));
    paths.take_while(|path| path.exists()).try_fold(0, |count, path| {
        let (array, wanted) = (GpuArray::<T, N>::load_npy(dev, &path)?, fs::read_to_string(path.with_extension("txt")));
        let (wanted, strided) = (wanted.unwrap(), array.t().eval()?.t());
        for found in [array.to_string(), strided.to_string(), broadcast!(|x| x, &array).to_string()] {
            let first_difference = found.lines().zip(wanted.lines()).find(|(found, wanted)| found != wanted);
            assert!(found == wanted, "{name} {N} {count}, ours and NumPy's: {first_difference:#?}");
        }
        Ok(count + 1)
    })
}

fn prints_at_every_rank<T: Element + Debug>(dev: &Device, folder: &Path, name: &str, _: &[T]) -> Result<()> {
    let ranks = [
        prints_at_rank::<T, 0>,
        prints_at_rank::<T, 1>,
        prints_at_rank::<T, 2>,
        prints_at_rank::<T, 3>,
        prints_at_rank::<T, 4>,
    ];
    ranks.iter().try_for_each(|prints| prints(dev, folder, name).map(|count| assert!(count > 0, "{name}")))
}

fn arrays_views_and_expressions_print_as_in_numpy() -> Result<()> {
    let (folder, dev) = with_numpy(FOR_PRINTING);
    peer("printed", folder.path());
    for_numbers!(|name, values| prints_at_every_rank(&dev, folder.path(), name, values));
    Ok(())
}

fn each_prints_alone<T: Element + Debug>(dev: &Device, path: &Path) -> Result<()> {
    let (values, lines) = (GpuArray::<T, 1>::load_npy(dev, path)?, fs::read_to_string(path.with_extension("txt")));
    let lines = lines.unwrap();
    assert_eq!(values.len(), lines.lines().count());
    for (k, wanted) in lines.lines().enumerate() {
        assert_eq!(format!("{} {}", values.slice(s![k]), values.slice(s![k..k + 1])), wanted);
    }
    Ok(())
}

fn every_half_and_every_power_of_two_has_numpys_digits() -> Result<()> {
    let (folder, dev) = with_numpy(FOR_PRINTING);
    peer("alone", folder.path());
    each_prints_alone::<f16>(&dev, &folder.path().join("float16.npy"))?;
    each_prints_alone::<f32>(&dev, &folder.path().join("float32.npy"))?;
    each_prints_alone::<f64>(&dev, &folder.path().join("float64.npy"))
}
