//! From the JVM's own names to those that Java programmers write.

use profiler_common::runtime::Memory;
use profiler_profiles::Function;

const MAX_C_STRING_BYTES: u64 = 128;
const PAGE_BYTES: u64 = 4096;

/// A longer one is cut.
pub fn c_string(memory: &dyn Memory, at: u64) -> Option<String> {
    let mut bytes = [0; MAX_C_STRING_BYTES as usize];
    // The next page need not be there, if the string ends before it.
    let (first, rest) = bytes.split_at_mut((PAGE_BYTES - at % PAGE_BYTES).min(MAX_C_STRING_BYTES) as usize);
    if !memory.read(at, first)
        || !first.contains(&0) && !memory.read(at.wrapping_add(first.len() as u64), rest)
    {
        return None;
    }
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
}

/// From `com/shop/Cart`, `total`, `(I[Ljava/lang/String;)J` and `Cart.java`. The last may be empty.
pub fn function(class: &str, method: &str, descriptor: &str, source_file: &str) -> Function {
    let name = format!("{}.{method}", stable_class_name(class).replace('/', "."));
    let file = match class.rsplit_once('/') {
        Some((package, _)) if !source_file.is_empty() => format!("{package}/{source_file}"),
        _ => source_file.into(),
    };
    Function {
        system_name: format!("{name}({})", parameters(descriptor).join(", ")),
        file,
        ..Function::named(name)
    }
}

/// Without what differs from run to run: a hidden class's address, and a lambda's serial number.
fn stable_class_name(class: &str) -> &str {
    const LAMBDA: &str = "$$Lambda";
    let class = class.rsplit_once("+0x").map_or(class, |(name, _)| name);
    match class.rsplit_once('$') {
        Some((name, serial)) if name.ends_with(LAMBDA) && serial.bytes().all(|it| it.is_ascii_digit()) => {
            name
        }
        _ => class,
    }
}

fn parameters(descriptor: &str) -> Vec<String> {
    let (mut letters, mut types, mut dimensions) = (descriptor.chars().skip(1), Vec::new(), 0);
    while let Some(letter) = letters.next() {
        let name = match letter {
            '[' => {
                dimensions += 1;
                continue;
            }
            'L' => letters.by_ref().take_while(|&it| it != ';').collect::<String>().replace('/', "."),
            'B' => "byte".into(),
            'C' => "char".into(),
            'D' => "double".into(),
            'F' => "float".into(),
            'I' => "int".into(),
            'J' => "long".into(),
            'S' => "short".into(),
            'Z' => "boolean".into(),
            _ => break,
        };
        types.push(name + &"[]".repeat(std::mem::take(&mut dimensions)));
    }
    types
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_written_as_in_java() {
        let total = function("com/shop/Cart$Line", "total", "(I[[Ljava/lang/String;Z)J", "Cart.java");
        assert_eq!((&*total.name, &*total.file), ("com.shop.Cart$Line.total", "com/shop/Cart.java"));
        assert_eq!(total.system_name, "com.shop.Cart$Line.total(int, java.lang.String[][], boolean)");
        assert_eq!(function("a/B", "<init>", "()V", "").file, "");
    }

    #[test]
    fn a_generated_class_has_the_same_name_in_every_run() {
        for class in ["App$$Lambda$17", "App$$Lambda$3+0x0000000800c01000", "App$$Lambda+0x00007f52cc0009f8"]
        {
            assert_eq!(stable_class_name(class), "App$$Lambda");
        }
        assert_eq!(stable_class_name("LambdaForm$MH+0x800000012"), "LambdaForm$MH");
        assert_eq!(stable_class_name("App$1"), "App$1");
    }
}
