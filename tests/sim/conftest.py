from support.shortcuts import shortcuts as shortcuts
