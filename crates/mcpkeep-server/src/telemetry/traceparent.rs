//! The grammar of `traceparent`, by W3C Trace Context.

pub fn is_traceparent(text: &str) -> bool {
    let parts: Vec<_> = text.splitn(5, '-').collect();
    let [version, trace, span, flags, more @ ..] = parts.as_slice() else {
        return false;
    };
    let is_hex = |part: &str, digits: usize| {
        part.len() == digits && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, digits: usize| is_hex(part, digits) && part.bytes().any(|b| b != b'0');
    is_hex(version, 2)
        && *version != "ff"
        && (more.is_empty() || *version != "00")
        && is_id(trace, 32)
        && is_id(span, 16)
        && is_hex(flags, 2)
}

#[test]
fn only_a_well_formed_traceparent_is_taken() {
    let good = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
    assert!(is_traceparent(good));
    assert!(is_traceparent(&format!("01{}-later", &good[2..])));
    for bad in [
        String::new(),
        good.to_uppercase(),
        format!("{good}-more"),
        format!("ff{}", &good[2..]),
        good.replace("0af7", "af7"),
        good.replace("00f067aa0ba902b7", "0000000000000000"),
    ] {
        assert!(!is_traceparent(&bad), "{bad}");
    }
}
