//! Which expressions have the type `!`, judged by their syntax.

use syn::visit::{self, Visit};
use syn::{Block, Expr, Label, Lifetime, Stmt};

use super::bare;
use super::macros::panics;

/// Whether some `break` in `body` leaves the loop, or the block, that has `label`.
fn breaks_out(body: &Block, label: Option<&Label>, is_loop: bool) -> bool {
    struct Search<'a> {
        label: Option<&'a Lifetime>,
        innermost: bool,
        found: bool,
    }
    impl Visit<'_> for Search<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            if let Expr::Break(exit) = expr {
                self.found |= exit.label.as_ref().map_or(self.innermost, |label| Some(label) == self.label);
            }
            if let Expr::Closure(_) = expr {
                return;
            }
            let innermost = self.innermost;
            self.innermost &= !matches!(expr, Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_));
            visit::visit_expr(self, expr);
            self.innermost = innermost;
        }
    }
    let mut search = Search { label: label.map(|label| &label.name), innermost: is_loop, found: false };
    search.visit_block(body);
    search.found
}

/// Whether the expression has type `!`, so that it may stand for a value of any type.
pub fn diverges(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => true,
        Expr::Macro(call) => panics(&call.mac),
        Expr::Block(block) => block_diverges(&block.block) && !breaks_out(&block.block, block.label.as_ref(), false),
        Expr::If(branch) => {
            block_diverges(&branch.then_branch) && branch.else_branch.as_ref().is_some_and(|(_, other)| diverges(other))
        }
        Expr::Match(choice) => choice.arms.iter().all(|arm| diverges(&arm.body)),
        Expr::Loop(repeat) => !breaks_out(&repeat.body, repeat.label.as_ref(), true),
        _ => false,
    }
}

pub fn block_diverges(block: &Block) -> bool {
    block.stmts.iter().any(|stmt| match stmt {
        Stmt::Expr(expr, _) => diverges(expr),
        Stmt::Macro(call) => panics(&call.mac),
        _ => false,
    })
}
