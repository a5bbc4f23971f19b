//! Random functions of floats, for the tests of gradients. Their values stay near 1, and their control flow follows the data.

use fastrand::Rng;

const FLOATS: [&str; 7] = ["a", "b", "c", "pair.0", "pair.1", "local[0]", "local[2]"];

struct Writer {
    rng: Rng,
    /// The number of loops around this place. Each has a label and a counter.
    loops: usize,
    fuel: i32,
}

/// `smooth{seed}`, a function of an element `p`, and of a `small` and a `large` array.
pub fn draw(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), loops: 0, fuel: 12 };
    let body: String = (0..4).map(|_| writer.statement()).collect();
    format!(
        "#[device]\nfn smooth{seed}(p: [f64; 5], small: &Expr<f64, 1>, large: &Expr<f64, 1>) -> f64 {{\n\
         let (mut a, mut b, mut c, mut pair, mut local) = (p[0], p[1], 0.5f64, (p[2], p[3] * p[4]), [p[4]; 3]);\n\
         {body}a + b * c + pair.0 * pair.1 + local[0] * local[1] + local[2]\n}}\n"
    )
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn index(&mut self, len: usize) -> String {
        match self.rng.usize(..=self.loops) {
            0 => format!("({}.abs() * 7.3) as usize % {len}", self.pick(&FLOATS)),
            level => format!("(i{level} * 17 + {}) % {len}", self.rng.usize(..len)),
        }
    }

    fn value(&mut self, depth: usize) -> String {
        let inner = |this: &mut Writer| this.value(depth - 1);
        match self.rng.usize(..if depth == 0 { 6 } else { 14 }) {
            0 | 1 => self.pick(&FLOATS).to_owned(),
            2 => format!("p[{}]", self.index(5)),
            3 => format!("local[{}]", self.index(3)),
            4 => format!("small[{}]", self.index(4)),
            5 => format!("large[{}]", self.index(80)),
            6 | 7 => format!("({} {} {} * 0.7)", inner(self), self.pick(&["+", "-", "*"]), inner(self)),
            8 => format!("({} / (1.3 + {}.powi(2)))", inner(self), inner(self)),
            9 => format!("{}.{}()", inner(self), self.pick(&["sin", "tanh", "atan", "abs"])),
            10 => format!("{}.{}({} + 0.11)", inner(self), self.pick(&["min", "max", "hypot"]), inner(self)),
            11 => format!("(if {} {{ {} }} else {{ {} }})", self.condition(), inner(self), inner(self)),
            // The root is NaN where it is not used.
            12 => format!("{{ let x = {}; (x > 0.21).then_some(x.sqrt()) }}.unwrap_or({})", inner(self), inner(self)),
            _ => format!("({}).mul_add(0.3, [{}, {}].iter().sum::<f64>())", inner(self), inner(self), inner(self)),
        }
    }

    fn condition(&mut self) -> String {
        format!("({}) {} 0.43", self.value(0), self.pick(&["<", ">"]))
    }

    fn block(&mut self) -> String {
        (0..self.rng.usize(1..4)).map(|_| self.statement()).collect()
    }

    fn statement(&mut self) -> String {
        self.fuel -= 1;
        let place = self.pick(&FLOATS);
        match self.rng.usize(..if self.fuel < 0 { 6 } else { 11 }) {
            0 | 1 => format!("{place} += 0.2 * ({}).sin();\n", self.value(2)),
            2 => format!("{place} = ({}).tanh();\n", self.value(2)),
            3 => format!("local[{}] = ({}).sin();\n", self.index(3), self.value(1)),
            4 => "(pair, b) = ((pair.1, b), pair.0);\n".to_owned(),
            5 => match self.rng.usize(..=self.loops) {
                0 => format!("if {} && {} {{ return {place} * b; }}\n", self.condition(), self.condition()),
                level => format!("if {} {{ {} 'l{level}; }}\n", self.condition(), self.pick(&["break", "continue"])),
            },
            7.. if self.loops < 2 => {
                let rounds = self.index(7);
                self.loops += 1;
                let (level, body) = (self.loops, self.block());
                self.loops -= 1;
                format!("'l{level}: for i{level} in 0..1 + {rounds} {{\n{body}}}\n")
            }
            _ => format!("if {} {{\n{}}} else {{\n{}}}\n", self.condition(), self.block(), self.block()),
        }
    }
}
