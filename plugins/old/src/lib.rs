//! Notes, messages, web pages, skills and archives.
