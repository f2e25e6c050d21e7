//! Decides whether some text matches both of two wildcard patterns. One algorithm serves the characters within a path
//! segment (`*`) and the segments within a path (`**`).

/// Whether some sequence matches both `a` and `b`. `any_run` says whether an item is a wildcard for any run of items,
/// and `fit` says whether two other items can be equal.
pub fn patterns_intersect<T>(a: &[T], b: &[T], any_run: impl Fn(&T) -> bool, fit: impl Fn(&T, &T) -> bool) -> bool {
    match (a.iter().any(&any_run), b.iter().any(&any_run)) {
        // Each side's wildcard can match the other's middle, so only the fixed ends can disagree.
        (true, true) => {
            let fixed = |(x, y): &(&T, &T)| !any_run(x) && !any_run(y);
            let heads = a.iter().zip(b).take_while(fixed);
            let tails = a.iter().rev().zip(b.iter().rev()).take_while(fixed);
            heads.chain(tails).all(|(x, y)| fit(x, y))
        }
        (true, false) => matches(a, b, any_run, fit),
        (false, _) => matches(b, a, any_run, fit),
    }
}

/// Whether `pattern` matches `fixed`, which has no wildcard for a run.
fn matches<T>(pattern: &[T], fixed: &[T], any_run: impl Fn(&T) -> bool, fit: impl Fn(&T, &T) -> bool) -> bool {
    let same = |piece: &[T], part: &[T]| piece.iter().zip(part).all(|(x, y)| fit(x, y));
    let mut pieces = pattern.split(any_run);
    let head = pieces.next().unwrap_or_default();
    let Some(tail) = pieces.next_back() else {
        return head.len() == fixed.len() && same(head, fixed);
    };
    let Some(tail_start) = fixed.len().checked_sub(tail.len()).filter(|start| *start >= head.len()) else {
        return false;
    };
    let mut rest = &fixed[head.len()..tail_start];
    same(head, fixed)
        && same(tail, &fixed[tail_start..])
        && pieces.filter(|piece| !piece.is_empty()).all(|piece| {
            let found = rest.windows(piece.len()).position(|part| same(piece, part));
            found.inspect(|start| rest = &rest[start + piece.len()..]).is_some()
        })
}
