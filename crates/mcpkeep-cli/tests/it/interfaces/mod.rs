//! What other programs rely on, as snapshots. docs/compatibility.md says which changes are allowed.

mod openapi;
mod shapes;

fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, text);
    });
}
