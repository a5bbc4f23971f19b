//! The source of a kernel that a user wrote in Rust: its body, inside the macros of `groups.cu`.

use gpuarray_core::__backend::{GroupKernel, Space};
use gpuarray_core::Result;

use super::{Code, Source, definitions, emit};
use crate::Target;
use crate::algorithms::groups::Form;

impl Source {
    pub(crate) fn of_groups(kernel: &GroupKernel, form: &Form, target: &Target) -> Result<Source> {
        let (function, summary) = (&*kernel.function, kernel.function.summary);
        let mut code = Code::new(target.dialect, summary.may_fault);
        code.first_shared = kernel.arrays.iter().take_while(|space| !matches!(space, Space::Shared(_))).count();
        let (mut parameters, mut arrays, mut sized) = (String::new(), String::new(), 0..);
        for (k, (space, &ty)) in kernel.arrays.iter().zip(&function.arrays).enumerate() {
            let ty = code.types.name(ty);
            match space {
                Space::Read => parameters += &format!("GLOBAL const {ty} *RESTRICT array{k}, "),
                Space::Written => parameters += &format!("GLOBAL {ty} *array{k}, "),
                Space::Shared(Some(bytes)) => emit!(arrays, "    FIXED_ARRAY({ty}, array{k}, {});", bytes / 16),
                Space::Shared(None) => emit!(arrays, "    SIZED_ARRAY({ty}, array{k}, {});", sized.next().unwrap_or(0)),
            }
            if k < code.first_shared {
                emit!(arrays, "    ASSUME_ALIGNED(array{k});");
            }
        }
        parameters += if summary.may_fault { "GLOBAL Status *status, " } else { "" };
        parameters += if summary.has_loops { "GLOBAL Status *earlier, " } else { "" };

        let thread = if form.is_serial { "t" } else { "THREAD_ID" };
        let ids = [thread, "GROUP_X", "p->first_group[0] + GROUP_Y", "p->first_group[1] + GROUP_Z"].map(str::to_owned);
        let body = match form.is_serial {
            true => code.serial_body(function, &ids, kernel.threads)?,
            false => code.body(function, &ids).0,
        };
        let in_parallel = |has: bool| usize::from(has && !form.is_serial);
        let captures = code.captures(&function.captures);
        // Of a user's name, only what cannot upset a C compiler is kept, for profilers to show.
        let entry = format!("kernel_{}", kernel.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let settings = definitions(&[
            (target.shuffles.setting(), 1),
            ("MAX_GROUP", if form.is_serial { 1 } else { kernel.threads }),
            ("THREADS", kernel.threads),
            ("REGISTERS", 0),
            ("SHARES", in_parallel(code.first_shared < kernel.arrays.len())),
            ("SIZED_ARRAYS", form.sized_arrays),
            ("HAS_BARRIERS", in_parallel(kernel.has_barriers)),
            ("HAS_SHUFFLES", in_parallel(kernel.has_shuffles)),
            ("HAS_LOOPS", summary.has_loops.into()),
            ("PARAMS_IN_BUFFER", form.params_in_buffer.into()),
            ("MAY_FAULT", summary.may_fault.into()),
            ("CATCHES_FAULTS", 0),
            ("INHERITS_FAULT", 0),
        ]);
        let head = format!("GROUP_KERNEL {entry}({parameters}PARAMS_ARGUMENT ARENA_ARGUMENT) {{\n    BEGIN_KERNEL();");
        let own = format!("{head}\n{arrays}    BEGIN_GROUP();\n{body}    END_GROUP();\n}}\n");
        let text =
            [&settings, &code.preamble(target)?, &captures, include_str!("../algorithms/groups.cu"), &own].join("\n");
        Ok(Source { text, entry, from_user: None, registers: None, waits: false, light: None, needed_group: None })
    }
}
