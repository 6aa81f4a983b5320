//! Gives types to sums, products, counts and the parts of a time.

use super::compiler::Compiler;
use super::terms::Typed;
use crate::lang::limits::MAX_FACTORS;
use crate::lang::report::quote;
use crate::lang::syntax::ast::{Expr, ExprKind, FoldExpr};
use crate::lang::{Computed, Fold, Formula, Keyed, Operation, Span, Term};
use crate::value::{Calendar, Decimal, Exact, SECONDS_PER_DAY, Type, Value, Zone, exact};

impl<'a> Compiler<'a> {
    pub fn sum(&mut self, written: &'a [(bool, Expr)], span: Span) -> Option<Typed> {
        let ((_, first), rest) = written.split_first()?;
        let Typed { term, mut ty, .. } = self.operand(first)?;
        let mut operands = vec![term];
        for (subtracted, next) in rest {
            let Typed { mut term, ty: next_ty, .. } =
                if *subtracted { self.flipped(|this| this.operand(next))? } else { self.operand(next)? };
            if (&ty, &next_ty) == (&Type::Date, &Type::Duration) {
                term = self.whole_days(&term, next.span)?;
            }
            operands.push(if *subtracted { self.scaled(-1, term, next_ty.clone(), next.span)? } else { term });
            ty = match (&ty, &next_ty, *subtracted) {
                (Type::Int, Type::Int, _) => Type::Int,
                (one, other, _) if one.is_number() && other.is_number() => Type::Decimal,
                (Type::Date | Type::Time | Type::Duration, Type::Duration, _) => ty,
                (Type::Duration, Type::Time, false) => Type::Time,
                (Type::Time, Type::Time, true) => Type::Duration,
                (Type::Date, Type::Date, true) => {
                    let days = self.computed(Operation::Add, std::mem::take(&mut operands), Type::Int, span)?;
                    operands.push(self.scaled(SECONDS_PER_DAY, days, Type::Duration, span)?);
                    Type::Duration
                }
                _ => {
                    let verb = if *subtracted { "subtracted from" } else { "added to" };
                    let hint = "a time or date takes a duration such as `30d`; `date(TIME, ZONE)` gives a time's date";
                    return self.fail(next.span, format!("`{next_ty}` cannot be {verb} `{ty}`"), hint);
                }
            };
        }
        Some(Typed::new(self.computed(Operation::Add, operands, ty.clone(), span)?, ty))
    }

    /// All factors but one are fixed by the policy, which keeps every comparison linear for the solver.
    pub fn product(&mut self, written: &'a [Expr], span: Span) -> Option<Typed> {
        if written.len() > MAX_FACTORS {
            return self.fail(
                span,
                format!("a product has at most {MAX_FACTORS} factors"),
                "multiply the constants out",
            );
        }
        let is_negative = |factor: &&Expr| matches!(&factor.kind, ExprKind::Number(digits) if digits.starts_with('-'));
        let compile =
            |this: &mut Self| written.iter().map(|factor| this.operand(factor)).collect::<Option<Vec<Typed>>>();
        let factors =
            if written.iter().filter(is_negative).count() % 2 == 1 { self.flipped(compile) } else { compile(self) }?;
        if factors.iter().filter(|factor| !is_fixed(&factor.term)).count() > 1 {
            let hint = "all factors but one are constants, or fields of a table";
            return self.fail(span, "this multiplies two values of the call", hint);
        }
        let others: Vec<&Type> = factors.iter().map(|factor| &factor.ty).filter(|ty| !ty.is_number()).collect();
        let ty = match others.as_slice() {
            [] if factors.iter().all(|factor| factor.ty == Type::Int) => Type::Int,
            [] => Type::Decimal,
            [Type::Duration] => Type::Duration,
            _ => return self.fail(span, "these cannot be multiplied", "multiply a number or a duration by a number"),
        };
        let operands = factors.into_iter().map(|factor| factor.term).collect();
        Some(Typed::new(self.computed(Operation::Multiply, operands, ty.clone(), span)?, ty))
    }

    pub fn fold(&mut self, FoldExpr { amount, variable, list, when }: &'a FoldExpr) -> Option<Typed> {
        let (list, inside) = self.for_each(variable, list, |this| {
            this.provided(when.as_ref(), |this| {
                amount.as_ref().map_or(Some(None), |amount| this.operand(amount).map(Some))
            })
        })?;
        let (when, value) = inside;
        let ty = value.as_ref().map_or(Type::Int, |value| value.ty.clone());
        if let Some(amount) = amount.as_ref().filter(|_| !ty.is_number() && ty != Type::Duration) {
            return self.fail(amount.span, "this cannot be summed", "`sum` takes numbers or durations");
        }
        let (list, when) = list.map_or((Term::List(Vec::new()), Formula::Const(false)), |list| (list, when));
        Some(Typed::new(
            Term::Fold(Box::new(Fold { list, when, amount: value.map(|value| value.term), ty: ty.clone() })),
            ty,
        ))
    }

    pub fn calendar(&mut self, part: Calendar, written: &'a Expr, zone: Option<&Expr>, span: Span) -> Option<Typed> {
        let time = self.value(written)?;
        let zone = match (&time.ty, zone.map(|zone| (&zone.kind, zone.span))) {
            (Type::Date, None) if part == Calendar::Weekday => Zone::utc(),
            (Type::Time, Some((ExprKind::Text(name), span))) => Zone::named(name).or_else(|| {
                let (message, hint) =
                    (format!("there is no time zone {}", quote(name)), "write one like \"Europe/Berlin\"");
                self.report.unknown((name, span), message, Zone::names(), hint)
            })?,
            _ => {
                let hint = format!(
                    "write it like `{}(now, \"Europe/Berlin\")`; `weekday` also takes a date alone",
                    part.name()
                );
                return self.fail(span, format!("`{}` takes a time, and the name of a zone", part.name()), hint);
            }
        };
        Some(Typed::new(Term::Calendar(Box::new(time.term), part, zone), part.result()))
    }

    fn operand(&mut self, written: &'a Expr) -> Option<Typed> {
        let value = self.value(written)?;
        if !value.ty.is_ordered() {
            let hint = "arithmetic is on numbers, dates, times and durations";
            return self.fail(written.span, format!("this is of type {}", value.describe()), hint);
        }
        Some(value)
    }

    /// Converts a constant duration to whole days, the unit in which dates are added.
    fn whole_days(&mut self, duration: &Term, span: Span) -> Option<Term> {
        let seconds = if let Term::Const(duration) = duration { duration.ordinal() } else { None };
        let days = seconds.and_then(|seconds| Type::Int.at(seconds.checked_div(SECONDS_PER_DAY.into())?));
        days.map(Term::Const).or_else(|| {
            let hint = "write whole days such as `30d`, or compare the difference of two dates with a duration";
            self.fail(span, "a date moves by a fixed number of days", hint)
        })
    }

    fn scaled(&mut self, factor: i64, term: Term, ty: Type, span: Span) -> Option<Term> {
        // A negated time or date is only an intermediate step of a subtraction, so type it as a plain decimal.
        let ty = if factor < 0 && ty != Type::Int { Type::Decimal } else { ty };
        let operands = vec![Term::Const(Value::Int(factor.into())), term];
        if factor < 0 {
            return Some(Term::Computed(Box::new(Computed { operation: Operation::Multiply, operands, ty })));
        }
        self.computed(Operation::Multiply, operands, ty, span)
    }

    /// Builds a sum or product, folding it to a constant if all its operands are constant.
    fn computed(&mut self, operation: Operation, mut operands: Vec<Term>, ty: Type, span: Span) -> Option<Term> {
        if operands.len() == 1 {
            return operands.pop();
        }
        let term = Term::Computed(Box::new(Computed { operation, operands, ty: ty.clone() }));
        let Some(result) = constant(&term) else { return Some(term) };
        ty.at_exactly(&result).map(Term::Const).or_else(|| {
            self.fail(
                span,
                format!("the result is no `{ty}`"),
                format!("a number has at most {} digits", Decimal::MAX_SCALE),
            )
        })
    }
}

fn constant(term: &Term) -> Option<Exact> {
    match term {
        Term::Const(value) => value.ordinal().map(exact),
        Term::Computed(computed) => computed.operation.over(computed.operands.iter().map(constant)),
        _ => None,
    }
}

fn is_fixed(term: &Term) -> bool {
    match term {
        Term::Const(_) | Term::Row(Keyed::Table(_), _) => true,
        Term::Field(record, _) => is_fixed(record),
        _ => false,
    }
}
