//! The table and the chart of a benchmark run.

use super::recipe::{COMMON_OPTIONS, Recipe};
use std::time::Duration;

pub(super) struct Row {
    pub(super) name: String,
    /// One for each recipe.
    pub(super) times: Vec<Duration>,
}

pub(super) struct Results {
    /// The subject first, and the baselines last.
    pub(super) recipes: Vec<Recipe>,
    pub(super) first_baseline: usize,
    pub(super) rows: Vec<Row>,
    pub(super) runs: u32,
}

impl Results {
    /// How many times as fast as the fastest baseline the recipe at `column` is.
    fn speed_up(&self, row: &Row, column: usize) -> f64 {
        row.times[self.first_baseline..].iter().min().map_or(1.0, |best| best.div_duration_f64(row.times[column]))
    }

    fn mean_speed_up(&self, column: usize) -> f64 {
        (self.rows.iter().map(|row| self.speed_up(row, column).ln()).sum::<f64>() / self.rows.len() as f64).exp()
    }

    /// Markdown. The last row has each build's mean speed-up over the fastest baseline.
    pub(super) fn table(&self) -> String {
        let line = |first: &str, cells: Vec<String>, last: String| markdown_row(first, &[cells, vec![last]].concat());
        let mut table =
            line("Program", self.recipes.iter().map(|recipe| format!("`{recipe}`")).collect(), "Speed-up".to_owned());
        table += &format!("|---|{}\n", "--:|".repeat(self.recipes.len() + 1));
        for row in &self.rows {
            let times = row.times.iter().map(|time| format!("{:.0}", 1e3 * time.as_secs_f64()));
            table += &line(&row.name, times.collect(), format!("{:.2}x", self.speed_up(row, 0)));
        }
        let means = (0..self.recipes.len()).map(|column| format!("{:.2}x", self.mean_speed_up(column)));
        table += &line("Geometric mean", means.collect(), format!("**{:.2}x**", self.mean_speed_up(0)));
        format!("{table}\nMilliseconds of processor time, {}\n", setting(&self.recipes, self.runs))
    }

    /// SVG, with one bar for each program.
    pub(super) fn chart(&self) -> String {
        const LEFT: f64 = 150.0;
        const WIDTH: f64 = 480.0;
        const TOP: usize = 44;
        const PITCH: usize = 22;
        let mut bars: Vec<(&str, f64)> =
            self.rows.iter().map(|row| (row.name.as_str(), self.speed_up(row, 0))).collect();
        bars.sort_by(|first, second| second.1.total_cmp(&first.1));
        let scale = WIDTH / bars.first().map_or(1.0, |bar| bar.1).max(1.0);
        bars.push(("geometric mean", self.mean_speed_up(0)));
        let (bottom, even) = (TOP + PITCH * bars.len(), LEFT + scale);
        let baselines: Vec<String> = self.recipes[self.first_baseline..].iter().map(Recipe::to_string).collect();
        let title = escape(&format!("Speed of {} over the fastest of {}", self.recipes[0], baselines.join(", ")));
        let mut lines = vec![
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{}" font-family="sans-serif" font-size="13">"#,
                bottom + 26
            ),
            format!(r#"<title>{title}</title><rect width="100%" height="100%" fill="white"/>"#),
            format!(r#"<text x="12" y="24" font-size="14" font-weight="bold">{title}</text>"#),
        ];
        for (position, (name, speed_up)) in bars.iter().enumerate() {
            let (top, length) = (TOP + PITCH * position, scale * speed_up);
            let colour = if position + 1 == bars.len() { "#d97b29" } else { "#3572b0" };
            lines.push(format!(
                r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
                LEFT - 8.0,
                top + 13,
                escape(name)
            ));
            lines.push(format!(r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/>"#));
            lines.push(format!(
                r#"<text x="{:.1}" y="{}">{speed_up:.2}x</text>"#,
                (LEFT + length).max(even) + 6.0,
                top + 13
            ));
        }
        lines.push(format!(r#"<path d="M{even:.1} {}V{}" stroke="black" stroke-dasharray="3"/>"#, TOP - 4, bottom + 2));
        lines.push(format!(r#"<text x="{even:.1}" y="{}" text-anchor="middle">1x</text></svg>"#, bottom + 17));
        lines.join("\n") + "\n"
    }
}

/// How the times were taken, by which compilers and on what.
pub(super) fn setting(recipes: &[Recipe], runs: u32) -> String {
    let mut versions: Vec<String> = recipes.iter().filter_map(|recipe| recipe.version().ok()).collect();
    versions.sort();
    versions.dedup();
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name| {
        processors
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|entry| entry.0.trim() == name)
            .map_or("?", |entry| entry.1.trim())
    };
    format!(
        "the shortest of {runs} interleaved runs, with `{}`.\n{}, on {} (family {}, model {}).",
        COMMON_OPTIONS.join(" "),
        versions.join(", "),
        field("model name"),
        field("cpu family"),
        field("model"),
    )
}

pub(super) fn markdown_row(first: &str, cells: &[String]) -> String {
    format!("| {first} | {} |\n", cells.join(" | "))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
