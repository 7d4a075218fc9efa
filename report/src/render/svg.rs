//! The SVG format: flame graphs with callers above callees. It has no script, so it works in an `<img>`.
//!
//! All lengths are in pixels.

use super::labels::{Elide, escape_markup, format_number, format_percent, summarize_table, truncate_text};
use super::style::Style;
use crate::model::Report;
use crate::model::flame::{FlameFrame, compute_hue};
use format::state::Table;
use format::text::{escape_controls, pluralize};
use std::io::{self, Write};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const ROW_HEIGHT: usize = 18;
const HEADER_HEIGHT: usize = 58;
const CHARACTER_WIDTH: f64 = 7.3;
/// Narrower frames are omitted. With `MAX_DEPTH`, this bounds the size of the file.
const MIN_FRAME_WIDTH: f64 = 0.5;
const MAX_DEPTH: usize = 400;

const STYLE_SHEET: &str = "text{font:12px ui-monospace,Menlo,Consolas,monospace;fill:#1c2128;white-space:pre}\
    g text{pointer-events:none}g:hover rect{stroke:#1c2128}.back{fill:#fff}\
    .title{font:600 16px system-ui,sans-serif}.note{font:12px system-ui,sans-serif;fill:#5c6672}\
    @media(prefers-color-scheme:dark){.back{fill:#14171c}.title{fill:#e3e7ec}.note{fill:#98a2ae}}";

struct FlameGraph<'r> {
    report: &'r Report,
    table: &'r Table,
    /// The root is first.
    frames: Vec<FlameFrame>,
    omitted_count: usize,
    height: usize,
}

pub fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let graphs: Vec<_> = report.select_flame_tables().into_iter().map(|table| FlameGraph::new(report, table)).collect();
    let height = graphs.iter().map(|graph| graph.height).sum::<usize>() + MARGIN as usize;
    let (size, title) = (format!(r#"width="{WIDTH}" height="{height}""#), escape_markup(style.title));
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}">"#)?;
    writeln!(out, r#"<title>{title}</title><style>{STYLE_SHEET}</style><rect class="back" {size}/>"#)?;
    let mut top = 0;
    for graph in &graphs {
        graph.write_header(style, top, out)?;
        graph.frames.iter().try_for_each(|frame| graph.write_frame(frame, top, out))?;
        top += graph.height;
    }
    writeln!(out, "</svg>")
}

impl<'r> FlameGraph<'r> {
    fn new(report: &'r Report, table: &'r Table) -> FlameGraph<'r> {
        let mut frames = report.lay_out_flame_graph(table);
        let (frame_count, root_width) = (frames.len(), frames.first().map_or(0.0, |root| root.width));
        frames.retain(|frame| to_pixels(frame.width, root_width) >= MIN_FRAME_WIDTH && frame.depth <= MAX_DEPTH);
        let height = HEADER_HEIGHT + ROW_HEIGHT * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0);
        FlameGraph { report, table, omitted_count: frame_count - frames.len(), frames, height }
    }

    fn write_header(&self, style: &Style, top: usize, out: &mut dyn Write) -> io::Result<()> {
        let title = [style.title, &self.table.name].join(if style.title.is_empty() { "" } else { ": " });
        let mut note = summarize_table(self.report, self.table);
        if self.omitted_count > 0 {
            note += &format!("; {} too narrow or too deep to draw", pluralize(self.omitted_count, "frame"));
        }
        writeln!(out, r#"<text class="title" x="{MARGIN}" y="{}">{}</text>"#, top + 28, escape_markup(&title))?;
        writeln!(out, r#"<text class="note" x="{MARGIN}" y="{}">{}</text>"#, top + 47, escape_markup(&note))
    }

    fn write_frame(&self, frame: &FlameFrame, top: usize, out: &mut dyn Write) -> io::Result<()> {
        let (root_width, name) = (self.frames[0].width, self.report.get_frame_name(frame));
        let unit = self.table.unit.as_ref().map_or(String::new(), |unit| format!(" {unit}"));
        let [total, self_cost] = [frame.node.cost.total, frame.node.cost.self_cost].map(format_number);
        let percent = format_percent(frame.width, root_width);
        let tooltip = escape_markup(&format!("{name}: {total}{unit} ({percent}), self {self_cost}"));

        let (x, y) = (MARGIN + to_pixels(frame.start, root_width), top + HEADER_HEIGHT + frame.depth * ROW_HEIGHT);
        let width = to_pixels(frame.width, root_width);
        let size = format!(r#"width="{:.1}" height="{}""#, (width - 0.6).max(MIN_FRAME_WIDTH), ROW_HEIGHT - 1);
        let fill = format!("hsl({},85%,70%)", compute_hue(&name));
        write!(out, r#"<g><title>{tooltip}</title><rect x="{x:.1}" y="{y}" {size} rx="2" fill="{fill}"/>"#)?;
        let max_characters = ((width - 8.0) / CHARACTER_WIDTH) as usize;
        if max_characters >= 4 {
            let elide = if name.contains("::") { Elide::Start } else { Elide::End };
            let label = escape_markup(&truncate_text(&escape_controls(&name), max_characters, elide));
            write!(out, r#"<text x="{:.1}" y="{}">{label}</text>"#, x + 4.0, y + 13)?;
        }
        writeln!(out, "</g>")
    }
}

fn to_pixels(cost: f64, root_width: f64) -> f64 {
    cost / root_width * (WIDTH - 2.0 * MARGIN)
}
