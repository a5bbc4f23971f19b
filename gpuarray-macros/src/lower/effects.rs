//! Finds the expressions for which it matters when, and how often, they are computed.

use syn::Expr;
use syn::visit::{self, Visit};

use super::values::assigns;

/// Whether computing `expr` may write to a variable, or jump. Any call may have been given a `&mut`.
pub(super) fn may_act(expr: &Expr) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= match expr {
                Expr::Binary(binary) => assigns(&binary.op),
                Expr::Assign(_) | Expr::Call(_) | Expr::MethodCall(_) => true,
                _ => matches!(expr, Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) | Expr::Try(_)),
            };
            visit::visit_expr(self, expr);
        }

        fn visit_macro(&mut self, _: &syn::Macro) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    search.visit_expr(expr);
    search.0
}
