//! What the web pages have in common.
//!
//! A page is one file that needs no network: a fixed script and style around the data, which is JSON. The script puts
//! that data only into text nodes.

/// The fixed parts of a page.
pub(crate) struct Page<'a> {
    /// The HTML, with the comments `/* style */`, `/* data */` and `/* script */` where those go.
    pub(crate) frame: &'a str,
    /// What follows `base.css`.
    pub(crate) style: &'a str,
    /// What follows `base.js`.
    pub(crate) script: &'a [&'a str],
}

impl Page<'_> {
    /// The whole file, in which the script finds `data` under that name.
    pub(crate) fn around(&self, data: &serde_json::Value) -> String {
        // Without `<`, nothing can end the element that holds the data.
        let data = data.to_string().replace('<', "\\u003c");
        let style = [include_str!("base.css"), self.style].join("\n");
        let script = [include_str!("base.js"), &self.script.concat()].join("\n");
        self.frame.replace("/* style */", &style).replace("/* script */", &script).replacen("/* data */", &data, 1)
    }
}
