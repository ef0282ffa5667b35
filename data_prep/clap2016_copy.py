from data_prep import clap2016

SOURCE, load = clap2016.COPY, clap2016.load_copy
