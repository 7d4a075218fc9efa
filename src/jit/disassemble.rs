//! Formats machine code as lines of text: instructions on x86-64, and bytes on other architectures.

/// Cranelift emits a jump table directly after its jump, and constants after the code. Both are formatted as data.
#[cfg(target_arch = "x86_64")]
pub fn disassemble(code: &[u8], address: usize) -> Vec<String> {
    use iced_x86::{Decoder, Formatter, IntelFormatter, Mnemonic};
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_branch_leading_zeros(false);
    let (mut lines, mut offset, mut constants_start, mut table_start) = (Vec::new(), 0, code.len(), None);
    while code.get(offset..constants_start).is_some_and(|rest| rest.iter().any(|&byte| byte != 0)) {
        let instruction = Decoder::with_ip(64, &code[offset..], (address + offset) as u64, 0).decode();
        let mut line = format!("{:4X}h  ", address + offset);
        formatter.format(&instruction, &mut line);
        lines.push(line);
        offset += instruction.len();
        if instruction.is_ip_rel_memory_operand() {
            let target = (instruction.ip_rel_memory_address() as usize).wrapping_sub(address);
            if instruction.mnemonic() == Mnemonic::Lea {
                table_start = Some(target);
            } else if target >= offset {
                constants_start = constants_start.min(target);
            }
        }
        if instruction.mnemonic() == Mnemonic::Jmp && table_start == Some(offset) {
            let start = offset;
            let decode_entry = |entry: &[u8; 4]| start.checked_add_signed(i32::from_le_bytes(*entry) as isize);
            while let Some(target) =
                code[offset..].first_chunk().and_then(decode_entry).filter(|&target| target < code.len())
            {
                lines.push(format!("{:4X}h  case {:X}h", address + offset, address + target));
                offset += 4;
            }
        }
    }
    lines.extend(format_bytes(&code[constants_start..], address + constants_start, 8));
    lines
}

#[cfg(not(target_arch = "x86_64"))]
pub fn disassemble(code: &[u8], address: usize) -> Vec<String> {
    format_bytes(code, address, 4).collect()
}

fn format_bytes(bytes: &[u8], address: usize, bytes_per_line: usize) -> impl Iterator<Item = String> {
    (address..)
        .step_by(bytes_per_line)
        .zip(bytes.chunks(bytes_per_line))
        .map(|(address, bytes)| format!("{address:4X}h  {bytes:02X?}"))
}
