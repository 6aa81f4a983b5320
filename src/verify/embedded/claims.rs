//! Checks claims in two rounds.
//!
//! The model often fails to draw a conclusion from the facts, but sees that a claim contradicts one which is spelt out.
//! So a close call is put to it again, with the claims that the facts clearly support added to the facts.

use crate::verify::DEFAULT_THRESHOLD;
use crate::verify::checker::{Claim, Error, one_each};

/// A claim with no more doubt than this is clearly supported.
const SUPPORTED: f32 = 0.2;
/// One with more than this has clearly failed, and no other claim can save it.
const FAILED: f32 = 0.6;

/// The doubt about each claim. `ask` gives the model's doubts about some claims, given some facts.
pub fn doubts(
    claims: &[Claim<'_>],
    facts: &[&str],
    ask: impl Fn(&[&str], &[&str]) -> Result<Vec<f32>, Error>,
) -> Result<Vec<f32>, Error> {
    let texts: Vec<&str> = claims.iter().map(|claim| claim.text).collect();
    let mut doubts = one_each(ask(&texts, facts)?, claims.len())?;
    let (mut grounds, mut close, mut close_doubts) = (facts.to_vec(), Vec::new(), Vec::new());
    for (claim, doubt) in claims.iter().zip(&mut doubts) {
        if claim.may_be_fact {
            // The model is asked for support, which a fact does not need, so such a claim is at most doubted.
            *doubt *= DEFAULT_THRESHOLD;
        } else if *doubt <= SUPPORTED {
            grounds.extend((!claim.marked).then_some(claim.text));
        } else if *doubt <= FAILED {
            close.push(claim.text);
            close_doubts.push(doubt);
        }
    }
    if grounds.len() > facts.len() && !close.is_empty() {
        let again = one_each(ask(&close, &grounds)?, close.len())?;
        close_doubts.into_iter().zip(again).for_each(|(doubt, again)| *doubt = again);
    }
    Ok(doubts)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Each claim's text is its doubt in the first round. The second round answers 0.7.
    fn run(claims: &[Claim<'_>]) -> (Vec<f32>, Vec<String>) {
        let asked = RefCell::new(Vec::new());
        let found = doubts(claims, &["fact"], |claims, facts| {
            asked.borrow_mut().push(format!("{} given {}", claims.join(" "), facts.join(" ")));
            Ok(claims.iter().map(|claim| if facts.len() == 1 { claim.parse().unwrap() } else { 0.7 }).collect())
        });
        (found.unwrap(), asked.into_inner())
    }

    fn claim(text: &str) -> Claim<'_> {
        Claim { text, may_be_fact: false, marked: false }
    }

    #[test]
    fn only_a_close_call_is_asked_again_and_only_supported_claims_join_the_facts() {
        let (doubts, asked) = run(&["0.4", "0.01", "0.99", "0.6"].map(claim));
        assert_eq!(doubts, [0.7, 0.01, 0.99, 0.7]);
        assert_eq!(asked, ["0.4 0.01 0.99 0.6 given fact", "0.4 0.6 given fact 0.01"]);
    }

    #[test]
    fn a_marked_claim_supports_no_other() {
        let (doubts, asked) = run(&[Claim { marked: true, ..claim("0.01") }, claim("0.6")]);
        assert_eq!((doubts, asked.len()), (vec![0.01, 0.6], 1));
    }

    #[test]
    fn what_may_be_a_fact_is_at_most_doubted() {
        let (doubts, _) = run(&["0.4", "1.0"].map(|text| Claim { may_be_fact: true, ..claim(text) }));
        assert_eq!(doubts, [0.2, DEFAULT_THRESHOLD]);
    }
}
