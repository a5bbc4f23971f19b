//! Whose platform a device is on, and what follows from that.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Nvidia,
    /// PoCL 3 to 7, on a CPU.
    Pocl,
    Oclgrind,
    /// rusticl or Clover.
    Mesa,
    /// Intel's, for CPUs. Its platform for GPUs is another program.
    IntelCpu,
    /// Apple's, on a GPU of Apple's own.
    AppleSilicon,
    Other,
}

impl Maker {
    pub fn of(platform: &str, driver_version: &str, model: &str, is_gpu: bool) -> Maker {
        let major = driver_version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        match platform {
            "NVIDIA CUDA" => Maker::Nvidia,
            "Portable Computing Language" if !is_gpu && matches!(major, Some(3..=7)) => Maker::Pocl,
            "Oclgrind" => Maker::Oclgrind,
            "rusticl" | "Clover" => Maker::Mesa,
            "Apple" if is_gpu && model.starts_with("Apple") => Maker::AppleSilicon,
            _ if !is_gpu && platform.starts_with("Intel") => Maker::IntelCpu,
            _ => Maker::Other,
        }
    }

    /// Whether the whole suite has passed on what users have. Mesa and Intel have a compiler for each kind of device,
    /// and it has run only on their CPUs.
    pub fn is_tested(self) -> bool {
        matches!(self, Maker::Nvidia | Maker::Pocl | Maker::Oclgrind)
    }

    /// The nanoseconds between two of the platform's times. Apple's are in ticks of its 24 MHz clock.
    pub fn nanoseconds(self, ticks: u64) -> u64 {
        if self == Maker::AppleSilicon { ticks.saturating_mul(125) / 3 } else { ticks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_versions_and_devices_that_were_tested_go_without_the_test() {
        let pocl = |version, is_gpu| Maker::of("Portable Computing Language", version, "cpu", is_gpu).is_tested();
        assert_eq!([pocl("3.1+debian", false), pocl("1.8", false), pocl("7.1", true)], [true, false, false]);
        assert!(!Maker::of("AMD Accelerated Parallel Processing", "3602.0", "gfx1100", true).is_tested());
    }

    #[test]
    fn apples_ticks_become_nanoseconds() {
        assert_eq!(Maker::of("Apple", "1.2 1.0", "Apple M2", true).nanoseconds(24_000_000), 1_000_000_000);
        assert_eq!(Maker::of("Apple", "1.2", "Intel(R) Iris(TM)", true).nanoseconds(1000), 1000);
    }
}
