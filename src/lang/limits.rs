//! The sizes past which a policy is refused.

/// Bytes in all the files of one policy.
pub const MAX_BYTES: usize = 8 << 20;
/// Files in one policy.
pub const MAX_FILES: usize = 10_000;
/// Levels of brackets, of `not`, `any` and `all`, of `.field`, or of records inside records.
pub const MAX_NESTING: usize = 48;
/// Levels of one condition, with its named conditions written out.
pub const MAX_EXPANDED_NESTING: usize = 128;
/// Arguments of one tool, or fields of one record.
pub const MAX_FIELDS: usize = 1_000;
/// Fields in one type, or in the arguments of one tool, with its named records written out.
pub const MAX_EXPANDED_FIELDS: usize = 10_000;
/// Comparisons and connectives that named conditions add to one condition.
pub const MAX_EXPANSION: usize = 10_000;
/// Parts of the compiled policy: each rule counts once, and each of its words once, for every tool that it is on.
pub const MAX_COMPILED_SIZE: usize = 4_000_000;
/// Bytes of a comparison that count as one more part, since a long literal is read again for every tool.
pub const BYTES_PER_PART: usize = 128;
/// Bytes in the automata of all `regex` items. Twenty characters can make megabytes.
pub const MAX_REGEX_BYTES: usize = 256 << 20;
/// People whose approval one rule needs.
pub const MAX_APPROVERS: u32 = 20;
/// Factors in one product.
pub const MAX_FACTORS: usize = 8;
/// Levels of imports.
pub const MAX_IMPORT_DEPTH: usize = 8;
/// Bytes of policy text, counting a file again for each time that it is imported.
pub const MAX_IMPORTED_BYTES: usize = 4 * MAX_BYTES;
/// Parts that named values add to the policy, written out.
pub const MAX_SUBSTITUTED: usize = 1_000_000;
/// Errors reported in one run.
pub const MAX_ERRORS: usize = 1_000;
