"""Age from faces: AgeDB, CLAP2016 and UTKFace."""
