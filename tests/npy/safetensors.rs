//! Safetensors files, beside the Python package of that name.

use std::fs;
use std::path::Path;
use std::process::Command;

use gpuarray::prelude::*;
use gpuarray::{NpzReader, Result, SafetensorsReader, SafetensorsWriter};
use gpuarray_tests::optional::need;
use gpuarray_tests::python::python;

use crate::files::{cpu, faulting, holds, names_in, says};

gpuarray_tests::trials! {
    arrays_come_back_as_they_were_when_added;
    python_reads_our_files_and_we_read_its;
    the_weights_of_a_real_model_load;
    damaged_files_are_refused;
    a_failed_save_leaves_the_old_file;
}

fn run_in(folder: &Path, script: &str) {
    need("safetensors", python(Command::new("python3").args(["-c", "import safetensors.numpy"])));
    let script = format!("import numpy as np\nfrom safetensors.numpy import load_file, save_file\n{script}");
    python(Command::new("python3").args(["-c", &script]).current_dir(folder)).unwrap();
}

const ODD_NAME: &str = "a \"b\"\\/é\n";

fn save_some(dev: &Device, path: &Path) -> Result<()> {
    let (mut x, mut writer) = (GpuArray::<i16, 1>::arange(dev, 3)?, SafetensorsWriter::create(path)?);
    writer.add("mask", &x.greater(0))?;
    writer.add("x", &x)?;
    writer.add(ODD_NAME, &x.cast::<f64>().sum())?;
    writer.add("empty", &*GpuArray::<f16, 2>::zeros(dev, [0, 2])?)?;
    writer.add("pairs", &broadcast!(|x| [x as f32, 0.5], &x))?;
    writer.set_metadata("format", "pt");
    x.assign_slice(s![0], 9)?;
    writer.finish()
}

fn arrays_come_back_as_they_were_when_added() -> Result<()> {
    let (dev, folder) = (cpu(), tempfile::tempdir().unwrap());
    save_some(&dev, &folder.path().join("a"))?;
    let file = SafetensorsReader::open(folder.path().join("a"))?;
    assert_eq!((file.names().len(), &file.metadata()["format"][..]), (5, "pt"));
    assert_eq!((&file.header("pairs")?.element[..], file.header("pairs")?.shape), ("f32", vec![3, 2]));
    holds(file.load(&dev, "x"), [3], &[0i16, 1, 2]);
    holds(file.load(&dev, "mask"), [3], &[false, true, true]);
    holds(file.load_cast(&dev, ODD_NAME), [], &[3u8]);
    holds::<f16, 2>(file.load(&dev, "empty"), [0, 2], &[]);
    holds(file.load(&dev, "pairs"), [3], &[[0.0f32, 0.5], [1.0, 0.5], [2.0, 0.5]]);
    says(&file.load::<f32, 1>(&dev, "x").unwrap_err(), &["`i16`", "`f32`"]);
    says(&file.load::<f32, 1>(&dev, "y").unwrap_err(), &["`y`", "\"mask\""]);
    Ok(())
}

fn python_reads_our_files_and_we_read_its() -> Result<()> {
    let (dev, folder) = (cpu(), tempfile::tempdir().unwrap());
    save_some(&dev, &folder.path().join("ours"))?;
    let script = "
ours = load_file('ours')
assert ours['x'].dtype == np.int16 and ours['pairs'].tolist() == [[0, .5], [1, .5], [2, .5]] and len(ours) == 5
save_file({code: np.arange(6).reshape(2, 3).astype(code) for code in 'u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 c8'.split()}, 'theirs')
";
    run_in(folder.path(), script);
    let file = SafetensorsReader::open(folder.path().join("theirs"))?;
    assert_eq!(file.names().len(), 12);
    file.names()
        .iter()
        .filter(|name| *name != "c8")
        .for_each(|name| holds(file.load_cast(&dev, name), [2, 3], &[0, 1, 2, 3, 4, 5]));
    assert_eq!(file.load::<Complex<f32>, 2>(&dev, "c8")?.sum().get()?, Complex::new(15.0, 0.0));
    Ok(())
}

/// It needs `sentence-transformers/all-MiniLM-L6-v2` in Hugging Face's cache.
fn the_weights_of_a_real_model_load() -> Result<()> {
    let find = "from huggingface_hub import hf_hub_download as find
print(find('sentence-transformers/all-MiniLM-L6-v2', 'model.safetensors', local_files_only=True))";
    let path = need("model", python(Command::new("python3").args(["-c", find])));
    let (dev, folder, model) = (cpu(), tempfile::tempdir().unwrap(), SafetensorsReader::open(&path)?);
    run_in(folder.path(), &format!("np.savez('all', **load_file({path:?}))"));
    let expected = NpzReader::open(folder.path().join("all.npz"))?;
    assert_eq!((model.names().len(), expected.names().len()), (104, 104));
    for name in model.names() {
        assert_eq!(model.header(&name)?, expected.header(&name)?);
        let matches = match model.header(&name)?.shape.len() {
            1 => model.load::<f32, 1>(&dev, &name)?.equal(expected.load::<f32, 1>(&dev, &name)?).all(),
            _ => model.load_cast::<f32, 2>(&dev, &name)?.equal(expected.load_cast::<f32, 2>(&dev, &name)?).all(),
        };
        assert!(matches.get()?, "{name}");
    }
    Ok(())
}

fn damaged_files_are_refused() -> Result<()> {
    let (dev, file) = (cpu(), tempfile::NamedTempFile::new().unwrap());
    let with = |dtype: &str, shape: &str, offsets: &str, len: usize| {
        let text = format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}}}"#);
        [&(text.len() as u64).to_le_bytes()[..], text.as_bytes(), &vec![0x3f; len]].concat()
    };
    let damaged = [
        (vec![1, 2], "too short"),
        (b"version https://git-lfs".to_vec(), "not a whole safetensors file"),
        (with("F32", "[2]", "[0,8]", 7), "cut short"),
        (with("F32", "[2]", "[0,8]", 9), "too long"),
        (with("F32", "[3]", "[0,8]", 8), "header cannot be read"),
        (with("F32", "[1]", "[4,8]", 8), "header cannot be read"),
        (with("F32", "[4294967296,4294967296]", "[0,0]", 0), "header cannot be read"),
        (with("F33", "[2]", "[0,8]", 8), "F33"),
    ];
    for (bytes, reason) in damaged {
        fs::write(&file, bytes).unwrap();
        says(&SafetensorsReader::open(&file).unwrap_err(), &["cannot open", reason]);
    }
    fs::write(&file, with("F8_E4M3", "[2]", "[0,2]", 2)).unwrap();
    says(&SafetensorsReader::open(&file)?.load::<u8, 1>(&dev, "x").unwrap_err(), &["F8_E4M3"]);
    fs::write(&file, with("BF16", "[1]", "[0,2]", 2)).unwrap();
    holds(SafetensorsReader::open(&file)?.load_cast(&dev, "x"), [1], &[f32::from_bits(0x3f3f_0000)]);
    Ok(())
}

fn a_failed_save_leaves_the_old_file() -> Result<()> {
    let (dev, folder) = (cpu(), tempfile::tempdir().unwrap());
    let (path, x) = (folder.path().join("a"), GpuArray::<i32, 1>::arange(&dev, 2)?);
    fs::write(&path, "old").unwrap();
    let mut writer = SafetensorsWriter::create(&path)?;
    writer.add("x", &x)?;
    says(&writer.add("x", &x).unwrap_err(), &["taken"]);
    says(&writer.add("__metadata__", &x).unwrap_err(), &["taken"]);
    says(&writer.add("z", &x.cast::<Complex<f64>>()).unwrap_err(), &["no type"]);
    says(&writer.add("bad", &faulting(&dev)).and_then(|()| writer.finish()).unwrap_err(), &["divide by zero"]);
    assert_eq!((fs::read(&path).unwrap(), names_in(folder.path())), (b"old".to_vec(), vec!["a".to_owned()]));
    Ok(())
}
