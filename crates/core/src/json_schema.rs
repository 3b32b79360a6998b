//! JSON schemas for types that serialise themselves by hand. Other types derive theirs.

/// Gives a type a fixed schema, which is written out wherever the type is used.
#[macro_export]
macro_rules! json_schema_as {
    ($name:ty, $schema:tt) => {
        impl $crate::schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut $crate::schemars::SchemaGenerator) -> $crate::schemars::Schema {
                $crate::schemars::json_schema!($schema)
            }
        }
    };
}
