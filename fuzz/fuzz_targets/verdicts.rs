#![cfg_attr(fuzzing, no_main)]

spine_fuzz::target!(verdicts);
