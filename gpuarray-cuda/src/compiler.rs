//! Chooses between NVRTC and nvcc, and what each should produce for a device.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fmt, fs};

use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Loaded, Source};

use crate::nvrtc::{self, Nvrtc};

const CHOICE: &str = "GPUARRAY_CUDA_COMPILER";

/// Each major version of CUDA that will do, with its oldest architecture and its NVRTC wheel.
const RELEASES: [(u32, u32, &str); 3] =
    [(13, 75, "nvidia-cuda-nvrtc"), (12, 50, "nvidia-cuda-nvrtc-cu12"), (11, 35, "nvidia-cuda-nvrtc-cu11")];

#[derive(Clone)]
enum Tool {
    Nvrtc(Nvrtc),
    Nvcc { path: PathBuf, banner: String },
}

/// A compiler that is installed.
#[derive(Clone)]
struct Installed {
    tool: Tool,
    version: (u32, u32),
    architectures: Vec<u32>,
}

/// Each NVRTC on the library path, or why it will never do. One is loaded only when it is asked for.
fn nvrtcs() -> impl Iterator<Item = Result<Installed, String>> {
    static FOUND: [OnceLock<Option<Result<Installed, String>>>; nvrtc::FILES.len()] = [const { OnceLock::new() }; 4];
    let load = |file| {
        Some(match Nvrtc::open(&Loaded::open(file)?) {
            Ok((nvrtc, (version, architectures))) => Ok(Installed { tool: Tool::Nvrtc(nvrtc), version, architectures }),
            Err(why) => Err(format!("{file} is not NVRTC 11.2 or later: {why}")),
        })
    };
    FOUND.iter().zip(nvrtc::FILES).filter_map(move |(found, file)| found.get_or_init(|| load(file)).clone())
}

/// Each nvcc, likewise.
fn nvccs() -> impl Iterator<Item = Result<Installed, String>> {
    static FOUND: LazyLock<Vec<(PathBuf, OnceLock<Option<Installed>>)>> = LazyLock::new(|| {
        let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
        let paths = [PathBuf::from("nvcc")].into_iter().chain(homes.map(|home| Path::new(&home).join("bin/nvcc")));
        paths.map(|path| (path, OnceLock::new())).collect()
    });
    FOUND.iter().filter_map(|(path, found)| found.get_or_init(|| probe_nvcc(path)).clone().map(Ok))
}

/// What to install for this card and driver.
fn advice(architecture: u32, driver: u32) -> String {
    let mut for_card = RELEASES.iter().filter(|&&(_, oldest, _)| oldest <= architecture);
    match (for_card.clone().next(), for_card.find(|&&(major, ..)| major <= driver)) {
        (_, Some((major, _, wheel))) => format!(
            "Install the CUDA {major} toolkit, or put the `lib` folder of NVIDIA's `{wheel}` wheel on the library path. \
             NVIDIA's OpenCL needs neither"
        ),
        (Some(_), None) => "Update the driver to one that has CUDA 11 or later, or use NVIDIA's OpenCL".to_owned(),
        (None, _) => format!("No CUDA from 11 on supports sm_{architecture}; use NVIDIA's OpenCL"),
    }
}

fn probe_nvcc(path: &Path) -> Option<Installed> {
    let ask = |option| {
        Some(
            String::from_utf8_lossy(
                &Command::new(path).arg(option).output().ok().filter(|out| out.status.success())?.stdout,
            )
            .into_owned(),
        )
    };
    let banner = ask("--version")?;
    let (major, minor) = banner.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
    let architectures =
        ask("--list-gpu-arch")?.lines().filter_map(|line| line.trim().strip_prefix("compute_")?.parse().ok()).collect();
    Some(Installed {
        tool: Tool::Nvcc { path: path.to_owned(), banner: banner.clone() },
        version: (major.parse().ok()?, minor.parse().ok()?),
        architectures,
    })
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if matches!(self.tool, Tool::Nvrtc(_)) { "NVRTC" } else { "nvcc" };
        write!(f, "{name} {}.{}", self.version.0, self.version.1)
    }
}

impl Installed {
    /// Machine code loads on any driver of the compiler's major version or later. PTX, the only way to
    /// a GPU newer than the compiler, needs a driver at least as new as the compiler.
    fn for_device(&self, architecture: u32, driver: (u32, u32)) -> Result<Compiler, String> {
        let nearest = self.architectures.iter().copied().filter(|&known| known <= architecture).max();
        let Some(nearest) = nearest else { return Err(format!("{self} no longer supports sm_{architecture}")) };
        let native = nearest == architecture;
        if driver.0 < self.version.0 || (!native && driver < self.version) {
            return Err(format!("{self} is newer than the driver, which has CUDA {}.{}", driver.0, driver.1));
        }
        Ok(Compiler { installed: self.clone(), architecture: nearest, native })
    }
}

/// A compiler, set up for one device.
pub struct Compiler {
    installed: Installed,
    architecture: u32,
    native: bool,
}

impl Compiler {
    /// The first NVRTC, else nvcc, that suits the card and the driver, of the kinds that `GPUARRAY_CUDA_COMPILER`
    /// allows; or why none will do.
    pub fn find(architecture: u32, driver: (u32, u32)) -> Result<Compiler, String> {
        let choice = env::var_os(CHOICE).unwrap_or_default().to_string_lossy().trim().to_lowercase();
        let (candidates, absence): (Box<dyn Iterator<Item = _>>, _) = match choice.as_str() {
            "" => (Box::new(nvrtcs().chain(nvccs())), "libnvrtc is not on the library path, nor is nvcc on PATH"),
            "nvrtc" => (Box::new(nvrtcs()), "libnvrtc is not on the library path"),
            "nvcc" => (Box::new(nvccs()), "no nvcc 11.1 or later is on PATH or under CUDA_HOME"),
            _ => return Err(format!("{CHOICE} is `{choice}`, and must be `nvrtc` or `nvcc`")),
        };
        let mut reasons = Vec::new();
        for candidate in candidates {
            match candidate.and_then(|installed| installed.for_device(architecture, driver)) {
                Ok(compiler) => return Ok(compiler),
                Err(reason) if reasons.contains(&reason) => {}
                Err(reason) => reasons.push(reason),
            }
        }
        let why = if reasons.is_empty() { absence.to_owned() } else { reasons.join("; ") };
        Err(format!("the driver is there, but no CUDA compiler is: {why}. {}", advice(architecture, driver.0)))
    }

    fn options(&self, source: &Source) -> Vec<String> {
        let architecture =
            format!("--gpu-architecture={}_{}", if self.native { "sm" } else { "compute" }, self.architecture);
        if let Some((_, own)) = &source.from_user {
            // Both compilers refuse or warn of a second architecture.
            let is_given =
                own.iter().any(|option| option.starts_with("-arch") || option.starts_with("--gpu-architecture"));
            return (!is_given).then_some(architecture).into_iter().chain(own.iter().cloned()).collect();
        }
        // The defaults already keep denormals, and round division and square roots correctly.
        let mut options = vec![architecture, "--fmad=false".to_owned(), "--std=c++17".to_owned()];
        // Declaring the runtime's types and textures, which no kernel uses, takes some milliseconds each time.
        if matches!(self.installed.tool, Tool::Nvrtc(_)) && self.installed.version >= (12, 4) {
            options.push("--minimal".to_owned());
        }
        options
    }

    /// All that an image depends on, beside its source.
    pub(crate) fn settings(&self, source: &Source) -> String {
        let nvcc = match &self.installed.tool {
            Tool::Nvrtc(_) => None,
            Tool::Nvcc { banner, .. } => Some((banner, ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(env::var_os))),
        };
        format!("{self} {:?} {nvcc:?}", self.options(source))
    }

    /// An image that the driver can load.
    pub fn compile(&self, source: &Source) -> Result<Vec<u8>> {
        let (options, source) = (self.options(source), &source.text);
        match &self.installed.tool {
            Tool::Nvrtc(nvrtc) => nvrtc.compile(source, &options, self.native),
            Tool::Nvcc { path, .. } => self
                .run_nvcc(path, source, &options)
                .unwrap_or_else(|error| Err(Error::compile(format!("cannot run {}: {error}", path.display())))),
        }
    }

    fn run_nvcc(&self, nvcc: &Path, source: &str, options: &[String]) -> std::io::Result<Result<Vec<u8>>> {
        let folder = tempfile::tempdir()?;
        let (input, output) = (folder.path().join("kernel.cu"), folder.path().join("kernel.out"));
        fs::write(&input, source)?;
        let is_virtual = options.iter().any(|option| option.contains("compute_"));
        let kind = if self.native && !is_virtual { "--cubin" } else { "--ptx" };
        let run = Command::new(nvcc).arg(kind).args(options).arg("--output-file").arg(&output).arg(&input).output()?;
        if !run.status.success() {
            return Ok(Err(Error::compile(String::from_utf8_lossy(&[run.stdout, run.stderr].concat()))));
        }
        // The driver reads PTX up to a zero byte.
        Ok(Ok([fs::read(output)?, vec![0]].concat()))
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.installed.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(architecture: u32, driver: (u32, u32)) -> Result<(u32, bool), String> {
        let tool = Tool::Nvcc { path: PathBuf::new(), banner: String::new() };
        let installed = Installed { tool, version: (12, 4), architectures: vec![75, 80, 90] };
        installed.for_device(architecture, driver).map(|compiler| (compiler.architecture, compiler.native))
    }

    #[test]
    fn a_known_gpu_gets_machine_code_even_from_a_newer_minor_version() {
        assert_eq!(plan(90, (12, 0)), Ok((90, true)));
    }

    #[test]
    fn a_newer_gpu_gets_ptx_if_the_driver_can_read_it() {
        assert_eq!(plan(120, (13, 0)), Ok((90, false)));
        assert!(plan(120, (12, 2)).unwrap_err().contains("newer than the driver"));
    }

    #[test]
    fn the_advice_is_a_cuda_that_serves_both_the_card_and_the_driver() {
        let cases = [
            (90, 13, "`nvidia-cuda-nvrtc`"),
            (120, 14, "CUDA 13"),
            (61, 13, "`nvidia-cuda-nvrtc-cu12`"),
            (90, 12, "`nvidia-cuda-nvrtc-cu12`"),
            (37, 12, "`nvidia-cuda-nvrtc-cu11`"),
            (80, 11, "`nvidia-cuda-nvrtc-cu11`"),
            (70, 10, "Update the driver"),
            (30, 11, "supports sm_30"),
        ];
        for (architecture, driver, words) in cases {
            assert!(advice(architecture, driver).contains(words), "{}", advice(architecture, driver));
        }
    }

    #[test]
    fn an_old_driver_or_gpu_is_refused_with_the_reason() {
        assert!(plan(90, (11, 8)).unwrap_err().contains("CUDA 11.8"));
        assert!(plan(61, (12, 4)).unwrap_err().contains("sm_61"));
    }
}
