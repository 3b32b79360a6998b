// Starts the pages' script. All HTML comes from the server, which has escaped it.

import "./forms.js";
import "./keys.js";
import "./live.js";
import "./payloads.js";
import "./review.js";
import "./time.js";
import "./upload.js";
