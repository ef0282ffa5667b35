from data_prep.source import IN_PACKAGE

ACCESS = IN_PACKAGE
