//! Arithmetic in `f16` and `bf16`, which have no literals and no `as`.

use crate::types::Ty;
use crate::writer::Writer;

impl Writer {
    /// A number of type `ty` that is computed as a half.
    pub fn through_a_half(&mut self, ty: &Ty) -> String {
        let name = self.word("f16 bf16");
        let half = self.half(name);
        match self.below(3) {
            0 => format!("({half}.to_f32() as {ty})"),
            1 => format!("(f64::from({half}) as {ty})"),
            _ => format!("{half}.cast::<{ty}>()"),
        }
    }

    fn half(&mut self, name: &'static str) -> String {
        self.fuel -= 1;
        match if self.fuel > -3 { self.below(10) } else { 9 } {
            0..=2 => format!("({} {} {})", self.half(name), self.word("+ - * / %"), self.half(name)),
            3 => format!("(-{})", self.half(name)),
            4 => format!("{}.{}()", self.half(name), self.word("abs sqrt floor round trunc fract recip signum")),
            5 => format!(
                "(if {} {} {} {{ {name}::ONE }} else {{ {} }})",
                self.half(name),
                self.word("< <= == !="),
                self.half(name),
                self.half(name)
            ),
            6 => format!("{name}::from_f32({})", self.value(&Ty::Scalar("f32"))),
            7 => format!("{name}::from_bits({} >> 2)", self.value(&Ty::Scalar("u16"))),
            _ => {
                let from = if self.one_in(2) { self.integer_type() } else { Ty::Scalar(self.word("f32 f64")) };
                format!("{}.cast::<{name}>()", self.value(&from))
            }
        }
    }
}
